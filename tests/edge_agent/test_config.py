import pytest

from edge_agent.errors import DiascreenError
from edge_agent.settings import agent_settings


def read(home, content):
    (home / "config.toml").write_bytes(content.encode())
    return agent_settings(home)


def test_a_file_from_notepad_is_read(tmp_path):
    settings = read(tmp_path, "\ufeff# Zoë's\r\n\r\n  watch='/srv/camera'  # here\r\nreview_share = 1")
    assert (settings.watch, settings.review_share) == ("/srv/camera", 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("wacth = 'a'", "Did you mean 'watch'"),
        ("DICOM-port = 104", "Did you mean 'dicom_port'"),
        ("[agent]\nwatch = 'a'", "Known: watch"),
        ("uplink = 'gprc'", "'mqtt' or 'grpc'"),
        ('pattern = "(?P<patient_id>\\d+)"', "line 1.*single quotes"),
        ("watch = “a”", "straight single quotes"),
    ],
)
def test_a_mistake_is_an_error_that_gives_the_remedy(tmp_path, content, message):
    with pytest.raises(DiascreenError, match=message):
        read(tmp_path, content)
