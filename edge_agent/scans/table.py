"""The one reader of tables, as people and spreadsheets save them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from edge_agent.errors import DiascreenError

MAX_TABLE_BYTES = 200 * 2**20
MAX_COLUMNS = 256
"""Of a workbook; any further ones are not read."""
_MOST_TITLE_ROWS = 20

Lines = Iterator[tuple[str, list[str]]]


@dataclass(frozen=True)
class Row:
    place: str
    """The file and line, for messages."""
    cells: dict[str, str]
    """Text by column; a column that the table lacks is absent."""
    remarks: dict[str, str] = field(default_factory=dict)
    """What each column's heading says in brackets, such as a unit."""
    surplus: int = 0
    """How many more cells it has than the header; negative if fewer."""


def plain(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


def read_table(path: Path, columns: Mapping[str, Sequence[str]], required: Collection[str]) -> list[Row]:
    """As `parse_table`, with the file's name in each row's place and in each error."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DiascreenError(f"{path} is over the limit of {MAX_TABLE_BYTES >> 20} MB. Split it.")
    try:
        rows = parse_table(path.read_bytes(), columns, required)
    except DiascreenError as error:
        raise DiascreenError(f"{path}: {error}") from error
    if long := next((row for row in rows if row.surplus > 0), None):
        raise DiascreenError(
            f"{path}, {long.place} has more cells than the header. Quote any that holds the separator."
        )
    return [replace(row, place=f"{path}, {row.place}") for row in rows]


def parse_table(
    content: bytes,
    columns: Mapping[str, Sequence[str]],
    required: Collection[str],
    unheaded: Sequence[str] = (),
) -> list[Row]:
    """The rows under the first line that names the `required` columns, in CSV or in each sheet of a workbook.

    `columns` gives the other headings that each may go by, the preferred ones first. `unheaded` gives the
    columns of a table that starts with numbers; its last may be absent.
    """
    workbook, tables = content.startswith(b"PK\3\4"), []
    for lines in _sheets(content) if workbook else _separations(content):
        for number, (place, header) in enumerate(islice(lines, _MOST_TITLE_ROWS)):
            if not number and _is_unheaded(header, len(unheaded)):
                lines, header = chain([(place, header)], lines), list(unheaded[: len(header)])
            found = _find_columns(header, columns)
            if all(name in found for name in required):
                tables.append(list(_rows(lines, header, found)))
                break
        if tables and not workbook:
            break
    if not tables:
        wanted = " and ".join(f"{name!r} (or {', '.join(columns[name])})" for name in required)
        raise DiascreenError(f"The table needs a header row with the columns {wanted}.")
    return list(chain(*tables))


def _separations(content: bytes) -> Iterator[Lines]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DiascreenError("The file is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from error

    def split(delimiter: str) -> Lines:
        lines = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            yield from ((f"line {lines.line_num}", cells) for cells in lines)
        except csv.Error as error:
            raise DiascreenError(f"At line {lines.line_num}: {error}. Check its quotes.") from error

    return map(split, ",;\t|")


def _sheets(content: bytes) -> list[Lines]:
    import openpyxl  # slow to import

    warnings.filterwarnings("ignore", module=r"openpyxl(\.|$)")  # about styles, and quoting cells
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_TABLE_BYTES:
            raise DiascreenError(f"The workbook unpacks to over {MAX_TABLE_BYTES >> 20} MB. Split it.")
        sheets = []
        for count, sheet in enumerate(openpyxl.load_workbook(io.BytesIO(content), True, data_only=True), 1):
            sheet.reset_dimensions()  # some programs state too few rows
            lines = [
                (f"sheet {count}, row {number}", ["" if cell is None else str(cell) for cell in cells])
                for number, cells in enumerate(
                    islice(sheet.iter_rows(max_col=MAX_COLUMNS, values_only=True), 2**20), 1
                )
                if cells.count(None) < len(cells)
            ]
            sheets.append(iter(lines))
    except DiascreenError:
        raise
    except Exception as error:  # its XML and zip errors share no base class
        raise DiascreenError("The file is not a whole Excel workbook. Save it again, as .xlsx.") from error
    return list(sheets)


def _is_unheaded(cells: list[str], width: int) -> bool:
    return (
        width > 2 and len(cells) in (width - 1, width) and all(re.fullmatch(r"[-\d.,?]+", c) for c in cells)
    )


def _split(heading: str) -> tuple[str, str]:
    """A heading's plain name, and its remark."""
    name, *remark = re.split(r"[(\[]", heading, maxsplit=1)
    return plain(name), "".join(remark).strip(")] ")


def _find_columns(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = [_split(heading)[0] for heading in header]
    found = {}
    for name, others in columns.items():
        if heading := next((plain(h) for h in (name, *others) if plain(h) in headings), None):
            if headings.count(heading) > 1:
                raise DiascreenError(f"The table has two columns for {name!r}. Remove or rename one.")
            found[name] = headings.index(heading)
    return found


def _rows(lines: Lines, header: list[str], found: Mapping[str, int]) -> Iterator[Row]:
    remarks = {name: _split(header[at])[1] for name, at in found.items()}
    named = max(at for at, heading in enumerate(header) if heading.strip()) + 1
    for place, cells in lines:
        if "".join(cells).strip() and cells != header:
            surplus = (
                len(cells) - len(header)
                if "".join(cells[len(header) :]).strip()
                else min(len(cells) - named, 0)
            )
            cells = cells + [""] * len(header)
            yield Row(place, {name: cells[at].strip() for name, at in found.items()}, remarks, surplus)
