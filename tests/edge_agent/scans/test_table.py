import csv
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.errors import DiascreenError
from edge_agent.scans.table import parse_table

COLUMNS = {"patient": ("patient_id",), "grade": ()}
CELL = st.text(st.sampled_from("07a é漢,;|\t\n\"'=<"), max_size=6).map(str.strip)


def read(content):
    return [(row.cells["patient"], row.cells["grade"]) for row in parse_table(content, COLUMNS, COLUMNS)]


def workbook_of(*sheets, number_format="General"):
    workbook = openpyxl.Workbook()
    for lines in sheets:
        sheet = workbook.create_sheet()
        for line in lines:
            sheet.append(line)
        sheet["A2"].number_format = number_format
    workbook.save(file := io.BytesIO())
    return file.getvalue()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    lines=st.lists(st.tuples(CELL, CELL, CELL), max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    lineterminator=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    titles=st.lists(st.sampled_from([[], ["North; May, 2026"], ["", "", ""]]), max_size=3),
)
def test_every_cell_comes_back_as_it_was_written(lines, encoding, titles, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([*titles, ["Patient ID", "Note", "GRADE"], *lines])
    assert read(text.getvalue().encode(encoding)) == [(line[0], line[2]) for line in lines if any(line)]


def test_a_workbook_keeps_the_zeros_that_it_shows():
    lines = [["patient", "grade"], [42, 0], ["007", 1, None, "a note under no heading"], [8]]
    content = workbook_of([["Read me"]], lines, number_format="00000")
    assert read(content) == [("00042", "0"), ("007", "1"), ("8", "")]
    assert not any(row.surplus for row in parse_table(content, COLUMNS, COLUMNS))


def test_a_column_far_to_the_right_is_read():
    assert read(workbook_of([["patient", *"x" * 400, "grade"], ["7", *"x" * 400, 2]])) == [("7", "2")]


def test_a_quote_that_is_never_closed_does_not_swallow_the_rows_after_it():
    with pytest.raises(DiascreenError, match="line 2: a quote is never closed"):
        read(b'patient,grade,note\n1,0,"blurred\n2,4,\n')


def test_another_encoding_matters_only_in_a_cell_that_is_read():
    assert read("patient;grade;Größe\n007;1;Zoë\n".encode("cp1252")) == [("007", "1")]
    for content in ("patient;grade\nZoë;1\n".encode("cp1252"), "patient\tgrade\n7\t1\n".encode("utf-16")):
        with pytest.raises(DiascreenError, match="CSV UTF-8"):
            read(content)
