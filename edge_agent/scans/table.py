"""The one reader of tables, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from edge_agent.errors import DiascreenError

MAX_TABLE_BYTES = 200 * 2**20
_MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class Row:
    place: str
    """The file and line, for messages."""
    cells: dict[str, str]
    """Text by column; a column that the table lacks is absent."""


def plain(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


def read_table(path: Path, columns: Mapping[str, Sequence[str]], required: Collection[str]) -> list[Row]:
    """The rows under the first line that names the `required` columns.

    `columns` gives the other headings that each may go by, the preferred ones first.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DiascreenError(f"{path} is over the limit of {MAX_TABLE_BYTES >> 20} MB. Split it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DiascreenError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for delimiter in ",;\t|":
        lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in islice(lines, _MOST_TITLE_ROWS):
                found = _find_columns(path, header, columns)
                if all(name in found for name in required):
                    return [
                        _row(f"{path}, line {lines.line_num}", cells, found, len(header))
                        for cells in lines
                        if "".join(cells).strip() and cells != header
                    ]
        except csv.Error as error:
            raise DiascreenError(f"{path}, line {lines.line_num}: {error}. Check its quotes.") from error
    wanted = " and ".join(f"{name!r} (or {', '.join(columns[name])})" for name in required)
    raise DiascreenError(f"{path} needs a header row with the columns {wanted}.")


def _find_columns(path: Path, header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = [plain(heading) for heading in header]
    found = {}
    for name, others in columns.items():
        if heading := next((plain(h) for h in (name, *others) if plain(h) in headings), None):
            if headings.count(heading) > 1:
                raise DiascreenError(f"{path} has two columns for {name!r}. Remove or rename one.")
            found[name] = headings.index(heading)
    return found


def _row(place: str, cells: list[str], found: Mapping[str, int], width: int) -> Row:
    if "".join(cells[width:]).strip():
        raise DiascreenError(f"{place} has more cells than the header. Quote any that holds the separator.")
    cells += [""] * width
    return Row(place, {name: cells[at].strip() for name, at in found.items()})
