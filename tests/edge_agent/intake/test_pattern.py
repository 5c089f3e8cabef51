from pathlib import PurePath

import pytest

from edge_agent import DiascreenError, Subject
from edge_agent.intake import PathPattern

NAME = r"(?P<patient_id>[^/_]+)_(?P<eye>\w+)\."


@pytest.mark.parametrize(
    ("eye", "spellings"), [("left", "l L left LEFT OS os"), ("right", "r R Right OD RE"), (None, "OU both")]
)
def test_eyes_are_read_as_clinics_spell_them(eye, spellings):
    subjects = {PathPattern(NAME).subject(PurePath(f"007_{word}.jpg")) for word in spellings.split()}
    assert subjects == {Subject(patient_id="007", eye=eye)}


@pytest.mark.parametrize(
    ("pattern", "path", "subject"),
    [
        (
            r"^(?P<patient_id>\w+)/(?P<accession>\w+)/",
            "P1/A2/x.jpg",
            Subject(patient_id="P1", accession="A2"),
        ),
        (r"/(?P<patient_id>\d+)\.", "12.jpg", Subject(patient_id="12")),
        (r"(?P<patient_id>\d*)(_(?P<eye>l))?\.", "x.jpg", Subject()),
        (NAME, "Müller.jpg", Subject()),
        (NAME, "caf\udce9_l.jpg", Subject(patient_id="caf\\xe9", eye="left")),
    ],
)
def test_a_path_gives_only_what_the_pattern_names(pattern, path, subject):
    assert PathPattern(pattern).subject(PurePath(path)) == subject


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [("*.jpg", "not a regular expression"), (r"(\d+)", "no named group"), ("(?P<patient>.)", "'patient'")],
)
def test_a_bad_pattern_is_explained(pattern, fault):
    with pytest.raises(DiascreenError, match=fault):
        PathPattern(pattern)
