"""The one reader of tables, as people and spreadsheets save them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from edge_agent.errors import DiascreenError
from edge_agent.scans.table_lines import MAX_LINES, MAX_TABLE_BYTES, Lines, Unsplit, separations, sheets

MAX_SCAN_ROWS = 20_000
"""Of a table whose rows are scans."""

_MOST_TITLE_ROWS = 20
_NOT_UTF_8 = "is not UTF-8 text. Save the file as 'CSV UTF-8' or as .xlsx."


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
        rows = parse_table(path.read_bytes(), columns, required, most_rows=MAX_LINES)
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
    most_rows: int = MAX_SCAN_ROWS,
) -> list[Row]:
    """The rows under the first line that names the `required` columns, in CSV or in each sheet of a workbook.

    `columns` gives the other headings that each may go by, the preferred ones first. `unheaded` gives the
    columns of a table that starts with numbers; its last may be absent.
    """
    workbook, headed = content.startswith(b"PK\3\4"), False
    if not workbook and b"\0" in content:  # as in UTF-16, and in Excel's old format
        raise DiascreenError(f"The table {_NOT_UTF_8}")
    rows: list[Row] = []
    for lines in sheets(content) if workbook else separations(content):
        if table := _table(lines, columns, required, unheaded, workbook):
            headed = True
            rows += islice(table, most_rows + 1 - len(rows))
            if len(rows) > most_rows:
                raise DiascreenError(f"The table is over the limit of {most_rows:,} rows. Split it.")
            if not workbook:
                break
    if headed:
        return rows
    wanted = " and ".join(f"{name!r} (or {', '.join(columns[name])})" for name in required)
    raise DiascreenError(f"The table needs a header row with the columns {wanted}.")


def _table(
    lines: Lines,
    columns: Mapping[str, Sequence[str]],
    required: Collection[str],
    unheaded: Sequence[str],
    aligned: bool,
) -> Iterator[Row] | None:
    """None if no header is found."""
    with suppress(Unsplit):
        for number, (place, header) in enumerate(islice(lines, _MOST_TITLE_ROWS)):
            if not number and not aligned and _is_unheaded(header, len(unheaded)):
                lines, header = chain([(place, header)], lines), list(unheaded[: len(header)])
            found = _find_columns(header, columns)
            if all(name in found for name in required):
                return _rows(lines, header, found, aligned)
    return None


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


def _rows(lines: Lines, header: list[str], found: Mapping[str, int], aligned: bool) -> Iterator[Row]:
    """In a workbook the cells are `aligned`: none can slip into another column."""
    remarks = {name: _split(header[at])[1] for name, at in found.items()}
    named = max(at for at, heading in enumerate(header) if heading.strip()) + 1
    for place, cells in lines:
        if not "".join(cells).strip() or (len(cells) >= named and cells[:named] == header[:named]):
            continue
        read = {name: cells[at].strip() if at < len(cells) else "" for name, at in found.items()}
        if "\ufffd" in "".join(read.values()):
            raise DiascreenError(f"At {place}: a cell {_NOT_UTF_8}")
        more = "".join(cells[len(header) :]).strip()
        surplus = len(cells) - len(header) if more else min(len(cells) - named, 0)
        yield Row(place, read, remarks, 0 if aligned else surplus)
