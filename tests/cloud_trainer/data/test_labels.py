from pathlib import Path

import pytest

from cloud_trainer.data.labels import Example, read_labels
from cloud_trainer.data.splits import split_by_patient
from edge_agent.decision import RETINOPATHY
from edge_agent.errors import DiascreenError


@pytest.fixture
def read(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("007_left.jpg", "007_right.JPG"):
        (tmp_path / "images" / name).write_text(name)

    def read(text, **options):
        (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        examples = read_labels([tmp_path / "labels.csv"], RETINOPATHY, **options)
        return [(e.file.name, e.label, e.patient, e.split) for e in examples]

    return read


@pytest.mark.parametrize(
    "text",
    [
        "file,grade,patient,split\nimages/007_left.jpg,2,007,test\n",
        "\ufeffSplit;Patient ID;Retinopathy grade;Image name\r\nTEST;007;2,0;007_left\r\n;;;\r\n",
        "North, May\n\nimage\tlevel\tpatient\tsplit\t\nimages\\007_left.jpg\tModerate\t 007 \ttest\t\n",
        'id_code, diagnosis, patient, split, note\n"007_left", 2.0e+00, 007, Testing, "a, b"',
    ],
)
def test_tables_as_people_save_them_read_alike(read, text):
    assert read(text) == [("007_left.jpg", 2, "007", "test")]


def test_a_pattern_finds_the_patient(read):
    got = read("image,level\n007_left,0\n007_right,1\n", patient_pattern=r"(\d+)_")
    assert got == [("007_left.jpg", 0, "007", ""), ("007_right.JPG", 1, "007", "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,level\n007_left,0\n", "--one-per-patient"),
        ("file,patient\n007_left,1\n", "needs a header row"),
        ("file,grade,patient\n", "no labelled scans"),
        (
            "file,grade,patient\n007_left,5,1\nlost,1,1\n",
            r"(?s)line 2: '5' is not a class.*line 3: there is no",
        ),
        ("file,grade,patient\n007_left,1.5,1\n007_right,mild?,1\n", r"(?s)'1.5' is not.*'mild\?' is not"),
        ("file,grade,patient\n007_left,1,\n", "patient is blank"),
        ("file,grade,patient,split\n007_left,1,1,tset\n", "'tset' is not train"),
        ("file,grade,Grade,patient\n007_left,1,2,1\n", "two columns"),
        ("file,grade,patient\n007_left,1,0,7\n", "more cells"),
        ("file,grade,patient\n007_left,1,é\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(DiascreenError, match=message):
        read(text)


def test_class_folders(tmp_path):
    for name in ("train/0/a.jpg", "train/Severe/b.jpg", "test/4/c.jpg", "test/4/Thumbs.db", "README.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    examples = read_labels([tmp_path], RETINOPATHY, one_per_patient=True)
    got = sorted((e.file.name, e.label, e.split) for e in examples)
    assert got == [("a.jpg", 0, "train"), ("b.jpg", 3, "train"), ("c.jpg", 4, "test")]
    assert len({example.patient for example in examples}) == 3


@pytest.mark.parametrize(
    ("pattern", "patient"), [("^([^_]+)_", "007"), (r"(\d+)", "007"), (r"/(p\d)/", "p1")]
)
def test_a_class_folder_is_no_part_of_the_patient(tmp_path, pattern, patient):
    for name in ("0/p1/007_left.jpg", "Proliferate_DR/p1/007_right.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    examples = read_labels([tmp_path], RETINOPATHY, pattern)
    assert [(e.label, e.patient) for e in examples] == [(0, patient), (4, patient)]


def test_a_name_that_many_folders_share_is_found_by_its_own(read, tmp_path):
    for patient in ("a", "b"):
        (tmp_path / "images" / patient).mkdir()
        (tmp_path / "images" / patient / f"left.{'jpg' if patient == 'a' else 'png'}").touch()
    assert read("file,grade,patient\nB/left,0,b\n") == [("left.png", 0, "b", "")]
    with pytest.raises(DiascreenError, match="could be"):
        read("file,grade,patient\nleft,0,b\n")


def test_patients_do_not_depend_on_how_the_path_was_typed(read, tmp_path, monkeypatch):
    absolute = read("file,grade\nimages/007_left.jpg,0\n", one_per_patient=True)
    monkeypatch.chdir(tmp_path / "images")
    (relative,) = read_labels([Path("../labels.csv")], RETINOPATHY, one_per_patient=True)
    assert relative.patient == absolute[0][2]


def example(folder, name, label, patient, split="", content=None):
    (folder / name).write_text(content or name)
    return Example(folder / name, label, patient, split, "table")


def test_no_patient_falls_on_both_sides_of_a_split(tmp_path):
    examples = [example(tmp_path, f"{n}.jpg", n // 2 % 5, f"p{n // 2}") for n in range(200)]
    split = split_by_patient(examples, RETINOPATHY, 0.15, 0)
    assert [len({e.patient for e in part}) for part in (split.fit, split.tuning, split.test)] == [70, 15, 15]
    assert len(split.fit) + len(split.tuning) + len(split.test) == 200
    assert (
        split
        == split_by_patient(examples, RETINOPATHY, 0.15, 0)
        != split_by_patient(examples, RETINOPATHY, 0.15, 1)
    )


def test_nothing_of_a_test_row_is_trained_on(tmp_path):
    clean = [example(tmp_path, f"{n}.jpg", n % 5, f"p{n}", "train") for n in range(40)]
    test = [example(tmp_path, "a.jpg", 0, "a", "test"), example(tmp_path, "b.jpg", 3, "b", "test")]
    leaks = [
        example(tmp_path, "other-eye.jpg", 0, "a", "train"),
        example(tmp_path, "copy.jpg", 3, "c", "train", "b.jpg"),
        example(tmp_path, "copy's-other-eye.jpg", 3, "c", "train"),
    ]
    split = split_by_patient(clean + test + leaks, RETINOPATHY, 0.15, 0)
    assert split.test == test
    assert {*split.fit, *split.tuning} == set(clean)


@pytest.mark.parametrize(
    ("image", "text"),
    [
        ("train/10_left.jpeg", "image,level\n10_left,2\n"),
        ("train_images/0024e1234567.png", "id_code,diagnosis\n0024e1234567,2\n"),
        (
            "1. Original Images/a. Training Set/IDRiD_001.jpg",
            "Image name,Retinopathy grade,Risk of macular edema ,,,,\r\nIDRiD_001,2,1,,,,\r\n,,,,,,\r\n",
        ),
        ("IMAGES/IM0001.JPG", "image_id,adjudicated_dr_grade,adjudicated_dme\nIM0001.jpg,2,0\n"),
        ("photos/1.2.840.17.dcm", "file,grade\n1.2.840.17,2\n"),
        ("photos/Zoe\u0308.jpg", "file,grade\nZo\u00eb,2\n"),
    ],
    ids=["EyePACS", "APTOS", "IDRiD", "Messidor-2", "dots", "accents"],
)
def test_the_public_sets_tables_and_names_without_an_extension(read, tmp_path, image, text):
    (tmp_path / image).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / image).touch()
    assert [found[:2] for found in read(text, one_per_patient=True)] == [(Path(image).name, 2)]


def test_every_missing_image_is_counted(read):
    with pytest.raises(DiascreenError, match=r"(?s)line 2: there is no image 'xxx.*and 20 more"):
        read("file,grade,patient\n" + f"{'x' * 300},0,1\n" * 30)
