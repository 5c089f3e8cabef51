import numpy as np
import openpyxl
import pytest

from edge_agent import Screener, Subject
from tests.commands import command, rows
from tests.hearts import HEADER, ILL, WELL

NAMES = HEADER.split(",")


@pytest.fixture(scope="module")
def screener():
    return Screener("heart-risk")


@pytest.fixture
def screen(screener):
    return lambda *lines: list(screener.screen_all(["\n".join(lines).encode()]))


def changed(row, **cells):
    return ",".join((dict(zip(NAMES, row.split(","), strict=True)) | cells).values())


def test_predict_gives_a_result_a_row_and_says_whom_it_is_for(tmp_path):
    table = tmp_path / "clinic.csv"
    table.write_text(f"Patient ID,{HEADER}\n007,{WELL}\nB,{changed(ILL, age='660')}\nC,{ILL}\n")
    done = command(
        "edge-agent", "predict", table, "--task", "heart-risk", "--json", "--heatmap", tmp_path, code=1
    )
    found = rows(done)
    assert [(r["patient_id"], r["outcome"]) for r in found] == [
        ("007", "routine"),
        ("B", "retake"),
        ("C", "refer"),
    ]
    assert found[1]["file"] == f"{table}, line 3" and found[0]["reason"] is None
    assert "angiography" in done.stderr and len(list(tmp_path.glob("*.png"))) == 2


def test_no_row_sways_another(screen):
    assert screen(HEADER, ILL, ILL, WELL)[2].probabilities == screen(HEADER, WELL)[0].probabilities


def test_two_unnamed_patients_with_the_same_values_are_two_results(screen):
    assert len({result.scan_id for result in screen(HEADER, WELL, WELL)}) == 2


def test_tables_as_people_save_them_give_the_same_result(screen, screener, tmp_path):
    (expected,) = screen(HEADER, ILL)
    backwards = [";".join(reversed(line.split(","))).replace(".", ",") for line in (HEADER.upper(), ILL)]
    words = changed(
        ILL, sex="Male", cp="asymptomatic", exang="yes", thal="Reversible defect", chol="290 mg/dl"
    )
    book = openpyxl.Workbook()
    for line in (["Clinic"], [], NAMES, [float(cell) for cell in ILL.split(",")]):
        book.active.append(line)
    book.save(tmp_path / "clinic.xlsx")
    results = [
        *screen("\ufeffHeart clinic;;", "", *backwards, ";;;"),
        *screen(HEADER.replace("chol", "Chol (mg/dL)").replace("sex", '"Sex (1=male, 0=female)"'), words),
        *screen(f"{ILL},1"),
        screener.screen(tmp_path / "clinic.xlsx"),
    ]
    assert [result.probabilities for result in results] == [expected.probabilities] * 4


@pytest.mark.parametrize(
    ("column", "cell"),
    [("chol", "5.2"), ("trestbps", "16"), ("age", "-4"), ("sex", "2"), ("cp", "0"), ("thal", "2"),
     ("ca", "1.5"), ("fbs", "140"), ("oldpeak", "inf"), ("thalach", "Jane Doe")],
)  # fmt: skip
def test_a_bad_value_rejects_its_row_alone_and_names_the_column(screen, column, cell):
    bad, good = screen(HEADER, changed(ILL, **{column: cell}), ILL)
    assert (bad.status, bad.referable_score, good.status) == ("rejected", None, "ok")
    assert bad.reason.startswith(column) and "Jane" not in bad.reason


@pytest.mark.parametrize("heading", ["oldpeak (mV)", "sex (1=female)"])
def test_a_heading_with_another_unit_or_coding_is_rejected(screen, heading):
    column = heading.split()[0]
    (result,) = screen(HEADER.replace(column, heading), WELL)
    assert result.status == "rejected" and column in result.reason


def test_a_table_that_counts_from_zero_is_never_scored(screen):
    results = screen(HEADER, changed(WELL, cp="0", thal="2"), WELL)
    assert [result.status for result in results] == ["rejected"] * 2 and "ambiguous" in results[1].reason


def test_a_column_that_counts_from_one_is_never_scored(screen):
    results = screen(HEADER, ILL, changed(ILL, sex="2"), changed(WELL, sex="2"))
    assert all(result.status == "rejected" and "sex is ambiguous" in result.reason for result in results)


def test_a_row_that_does_not_line_up_is_rejected(screen):
    assert [r.status for r in screen(HEADER, ILL.replace(".", ","), ILL[:-4], ILL)] == [
        "rejected",
        "rejected",
        "ok",
    ]


def test_missing_values_are_named(screen):
    some, vital = screen(HEADER, changed(ILL, ca="?", thal="", chol="0"), changed(ILL, cp="NA"))
    assert some.outcome == "refer" and "chol, ca, thal" in some.reason
    assert vital.status == "ungradable" and "cp" in vital.reason


def test_a_missing_value_is_estimated_from_the_patients_others(screen):
    well, ill = screen(HEADER, *(changed(row, ca="", thal="") for row in (WELL, ILL)))
    well, ill = (np.frombuffer(result.features, "<f2") for result in (well, ill))
    assert well[-1] < 0 < ill[-1]  # a reversible defect, against the average


@pytest.mark.parametrize(
    ("heading", "cell", "patient"),
    [("id", "1", None), ("Patient", "Doe", None), ("Patient", "Jane Doe 2", None), ("Patient", "P1", "P1")],
)
def test_neither_a_row_number_nor_a_name_is_a_patient_id(screen, heading, cell, patient):
    (result,) = screen(f"{heading},{HEADER}", f"{cell},{WELL}")
    assert (result.status, result.patient_id) == ("ok", patient)


def test_an_id_that_a_spreadsheet_has_rounded_names_nobody(screen):
    results = screen(f"patient_id,{HEADER}", f"1.23457E+11,{WELL}", f"1.23457E+11,{ILL}", f"12E4,{WELL}")
    assert [result.patient_id for result in results] == [None, None, "12E4"]


def test_a_row_and_its_file_that_name_different_patients_name_nobody(screener):
    assert screener.screen(f"mrn,{HEADER}\nP2,{WELL}".encode(), Subject(patient_id="P1")).patient_id is None


def test_a_files_patient_is_not_given_to_each_of_its_rows(screener):
    def patients(*lines):
        scans = screener.scans(["\n".join(lines).encode()])
        return [screener.screen(scan, Subject(patient_id="P1")).patient_id for scan in scans]

    assert (patients(HEADER, WELL), patients(HEADER, WELL, ILL)) == (["P1"], [None, None])


def test_a_kept_row_is_the_same_scan(screener):
    for scan in screener.scans([f"mrn,{HEADER}\nA,{WELL}\n,{ILL}\n,{ILL}".encode()]):
        assert screener.screen(scan.read_bytes()).scan_id == screener.screen(scan).scan_id


@pytest.mark.parametrize(
    "content", [b"", HEADER.encode(), b"PK\3\4 torn", f"{HEADER}\n{WELL}\n{ILL}".encode()]
)
def test_what_is_not_one_patient_is_rejected(screener, content):
    assert screener.screen(content).status == "rejected"


def test_the_starter_works_at_a_hospital_that_it_never_saw(data, tmp_path):
    table = data / "uci-heart" / "processed.hungarian.data"
    flags = ["--one-per-patient", "--json", "--report", tmp_path]
    assert rows(command("cloud-trainer", "evaluate", "heart-risk", table, *flags))[0]["auc"] > 0.85
