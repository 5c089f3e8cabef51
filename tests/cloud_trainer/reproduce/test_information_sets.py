import io
import shutil
import tarfile
import zipfile

import ncompress
import pytest

from cloud_trainer.reproduce import reproduce
from cloud_trainer.reproduce.fundus import graded_photos
from cloud_trainer.reproduce.report import Trial
from cloud_trainer.reproduce.uci import cleveland_patients, glucose_logs
from edge_agent.errors import DiascreenError

PATIENTS = (
    "50.0,1.0,4.0,120.0,200.0,0.0,0.0,160.0,0.0,1.0,1.0,?,3.0,0\n70.0,0,3,140,250,1,2,110,1,2.5,2,1,7,3\n"
)
LOG = """\
01-02-1990\t8:00\t33\t004
01-02-1990\t8:00\t58\t100
01-02-1990\t18:00\t33\t1.5
01-02-1990\t18:00\t62\t200
01-02-1990\t12:00\t34\t010
01-02-1990\t12:00\t60\t0Hi
06-31-1990\t8:00\t58\t300
\t138\t33\t3A
01-03-1990\t7:00\t0\t
"""
HEADER = (
    "patient_id,image_id,image_path,Overall quality,left_eye_DR_Level,right_eye_DR_Level,patient_DR_Level\n"
)


def zipped(file, member, content):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(member, content)


def days(first, last, base=100):
    return "".join(f"01-{day:02}-1990\t8:00\t58\t{base + day}\n" for day in range(first, last + 1))


@pytest.mark.parametrize(
    ("name", "row", "column", "better"),
    [
        ("retinopathy", "DenseNet", "Hanman", lambda accuracy: accuracy > 0.2),
        ("cleveland", "Logistic regression", "AUC", lambda auc: auc > 0.7),
        ("glucose", "Linear autoregression", "root mean square", lambda error: 20 < error < 45),
    ],
)
def test_a_quick_run_needs_no_data(tmp_path, name, row, column, better):
    report = reproduce(name, Trial(tmp_path, quick=True))
    assert all(map(better, report.tables[0].rows[row][column]))
    assert report.claims and list(tmp_path.glob("*.svg"))


@pytest.mark.parametrize("name", ["retinopathy", "cleveland", "glucose"])
def test_a_full_run_says_where_to_get_its_data(tmp_path, name):
    with pytest.raises(DiascreenError, match="Get it from https://"):
        reproduce(name, Trial(tmp_path, tmp_path))


def test_cleveland_is_read_from_the_repositorys_zip(tmp_path):
    zipped(tmp_path / "heart+disease.zip", "processed.cleveland.data", PATIENTS)
    (first, second), labels = cleveland_patients(Trial(tmp_path, tmp_path))
    assert labels.tolist() == [0, 1] and "ca" not in first and second["thal"] == 7


def test_a_patient_with_no_diagnosis_is_refused(tmp_path):
    (tmp_path / "processed.cleveland.data").write_text(PATIENTS.replace(",7,3", ",7,?"))
    with pytest.raises(DiascreenError, match="line 2: its diagnosis"):
        cleveland_patients(Trial(tmp_path, tmp_path))


def test_glucose_is_read_from_the_repositorys_zip_and_a_dose_follows_its_reading(tmp_path):
    packed, member = io.BytesIO(), tarfile.TarInfo("Diabetes-Data/data-01")
    member.size = len(LOG)
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(member, io.BytesIO(LOG.encode()))
    zipped(tmp_path / "diabetes.zip", "diabetes-data.tar.Z", ncompress.compress(packed.getvalue()))
    assert [log.tolist() for log in glucose_logs(Trial(tmp_path, tmp_path))] == [
        [[100, 4, 10], [200, 1.5, 0]]
    ]


def test_logs_that_repeat_each_other_are_one_patient(tmp_path):
    (tmp_path / "Diabetes-Data").mkdir()
    for number, log in enumerate([days(1, 20), days(1, 20, base=200), days(9, 30)]):
        (tmp_path / "Diabetes-Data" / f"data-0{number}").write_text(log)
    assert list(map(len, glucose_logs(Trial(tmp_path, tmp_path)))) == [30, 20]


@pytest.mark.parametrize(
    ("read", "name"),
    [
        (glucose_logs, "diabetes.zip"),
        (glucose_logs, "diabetes-data.tar.Z"),
        (cleveland_patients, "heart+disease.zip"),
    ],
)
def test_a_damaged_download_is_named(tmp_path, read, name):
    (tmp_path / name).write_text("<html>Not found</html>")
    with pytest.raises(DiascreenError, match="cannot be read"):
        read(Trial(tmp_path, tmp_path))


def test_deepdrid_is_read_as_its_authors_lay_it_out(tmp_path, photo_files):
    for patient, part in enumerate(("regular-fundus-training", "regular-fundus-validation")):
        folder = tmp_path / "DeepDRiD-master" / "regular_fundus_images" / part
        (folder / "Images" / str(patient)).mkdir(parents=True)
        for eye in "lr":
            shutil.copy(photo_files[0], folder / "Images" / str(patient) / f"{patient}_{eye}1.jpg")
        table = folder / f"{part}.csv"
        table.write_text(f"{HEADER}{patient},{patient}_l1,x,1,0,,3\n{patient},{patient}_r1,x,1,,3,3\n")
    examples = graded_photos(Trial(tmp_path, tmp_path), tmp_path)
    assert [(e.file.stem, e.label, e.patient, e.split) for e in examples] == [
        ("0_l1", 0, "0", "train"),
        ("0_r1", 3, "0", "train"),
        ("1_l1", 0, "1", "test"),
        ("1_r1", 3, "1", "test"),
    ]
    table.write_text(f"{HEADER}1,1_l1,x,1,,,3\n")
    with pytest.raises(DiascreenError, match="line 2: it needs"):
        graded_photos(Trial(tmp_path, tmp_path), tmp_path)
