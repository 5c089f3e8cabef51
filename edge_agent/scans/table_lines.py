"""A CSV file or a workbook as lines of text cells, within limits."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edge_agent.errors import DiascreenError
from edge_agent.zips import pack, unpack

MAX_TABLE_BYTES = 200 * 2**20
MAX_LINES = 2**20  # a whole spreadsheet
MAX_ROW_CHARACTERS = 2**17
MAX_CELLS = 2**24
"""Of a workbook, where a few bytes can stand for thousands of empty cells, or a million empty rows."""

Lines = Iterator[tuple[str, list[str]]]
"""Each line's place, for messages, and its cells."""


class Unsplit(DiascreenError):
    """The text does not split into rows, perhaps only because the separator is another."""


def separations(content: bytes) -> list[Lines]:
    """The lines under each separator that is in use. A byte that is not UTF-8 becomes U+FFFD."""
    if max(map(content.count, b"\r\n")) > MAX_LINES:
        raise DiascreenError(f"The table is over the limit of {MAX_LINES:,} lines. Split it.")
    return [_split(content, separator) for separator in ",;\t|"]


def _split(content: bytes, separator: str) -> Lines:
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace")
    first, length = 1, 0

    def lines() -> Iterator[str]:
        nonlocal length
        while line := text.readline(MAX_ROW_CHARACTERS + 1):
            if (length := length + len(line)) > MAX_ROW_CHARACTERS:
                raise csv.Error(f"a row is over the limit of {MAX_ROW_CHARACTERS:,} characters")
            yield line
        if length:  # csv would take all the rows that follow for one cell
            raise csv.Error("a quote is never closed")

    rows = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in rows:
            yield f"line {rows.line_num}", cells
            first, length = rows.line_num + 1, 0
    except csv.Error as error:
        raise Unsplit(f"At line {first}: {error}. Check its quotes.") from error


def sheets(content: bytes) -> list[Lines]:
    """Each sheet's lines that are not empty."""
    import openpyxl  # slow to import
    from openpyxl.cell.read_only import EMPTY_CELL

    warnings.filterwarnings("ignore", module=r"openpyxl(\.|$)")  # about styles, and quoting cells
    seen = 0

    def lines(count: int, sheet: Any) -> Lines:
        nonlocal seen
        with _refusing_damage():
            sheet.reset_dimensions()  # some programs state too few rows
            for number, cells in enumerate(sheet.iter_rows(), 1):
                if (seen := seen + max(len(cells), 4)) > MAX_CELLS:
                    raise DiascreenError(f"The workbook is over the limit of {MAX_CELLS:,} cells. Split it.")
                if cells and any(texts := ["" if c is EMPTY_CELL else _shown(c) for c in cells]):
                    yield f"sheet {count}, row {number}", texts

    too_large = DiascreenError(
        f"The workbook unpacks to over the limit of {MAX_TABLE_BYTES >> 20} MB. Split it."
    )
    with _refusing_damage():
        bounded = pack(dict(unpack(content, MAX_TABLE_BYTES, too_large)))
        workbook = openpyxl.load_workbook(io.BytesIO(bounded), read_only=True, data_only=True)
    return [lines(count, sheet) for count, sheet in enumerate(workbook, 1)]


def _shown(cell: Any) -> str:
    """An ID that shows as 00042 is often the number 42, with a format."""
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except DiascreenError:
        raise
    except Exception as error:  # its XML and zip errors share no base class
        raise DiascreenError("The file is not a whole Excel workbook. Save it again, as .xlsx.") from error
