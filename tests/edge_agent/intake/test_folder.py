import os
import shutil
import time
from pathlib import Path
from threading import Event

import numpy as np
import pytest

from edge_agent import DiascreenError
from edge_agent.desk import AT_ONCE
from edge_agent.intake import PathPattern, WatchedFolder, finder, folder
from edge_agent.scans import MAX_FILE_BYTES
from edge_agent.store import StoreError
from tests import hearts
from tests.edge_agent.agents import bytes_of, dicom_of
from tests.edge_agent.threads import running
from tests.fleet import eventually


class Desk:
    """The real desk, which also lists the files that it screens."""

    def __init__(self, root, real):
        self.root, self.real, self.store = root, real, real.store
        self.screened = []
        self.commit_all, self.scans = real.commit_all, real.scans

    def screen(self, scan, subject, task):
        self.screened.append(scan.sources[0].name)
        return self.real.screen(scan, subject, task)

    def watching(self, patience=0.1):
        pattern = PathPattern(r"(?P<patient_id>[^/_]+)_(?P<eye>\w+)")
        return running(WatchedFolder(self, self.root, pattern, 0.1, patience).run)

    def results(self, count):
        eventually(lambda: self.store.count() >= count)
        return list(self.store.results())


@pytest.fixture
def desk(tmp_path, desk):
    (tmp_path / "camera").mkdir()
    return Desk(tmp_path / "camera", desk)


def test_a_backlog_and_new_subfolders_are_screened_and_left_as_they_were(desk, photo_files):
    old = shutil.copy(photo_files[0], desk.root / "007_OS.JPG")
    before = old.stat()
    (desk.root / ".snapshot").mkdir()
    for side_file in ("Thumbs.db", "1_l.jpg.part", ".snapshot/2_l.jpg"):
        shutil.copy(photo_files[2], desk.root / side_file)
    os.mkfifo(desk.root / "pipe")
    (desk.root / "loop").symlink_to(desk.root)
    with desk.watching():
        desk.results(1)
        (desk.root / "new/day").mkdir(parents=True)
        shutil.copy(photo_files[1], desk.root / "new/day/Zoë_r")
        results = desk.results(2)
    assert [(r.patient_id, r.eye, r.status) for r in results] == [
        ("007", "left", "ok"),
        ("Zoë", "right", "ok"),
    ]
    assert desk.screened == ["007_OS.JPG", "Zoë_r"]
    assert (old.stat().st_mtime_ns, old.stat().st_ctime_ns) == (before.st_mtime_ns, before.st_ctime_ns)


def test_a_restart_screens_only_what_is_new_or_changed(desk, photo_files):
    shutil.copy(photo_files[0], desk.root / "1_l.jpg")
    shutil.copy(photo_files[1], desk.root / "2_l.jpg")
    with desk.watching():
        desk.results(2)
    desk.screened.clear()
    shutil.copy(photo_files[2], desk.root / "2_l.jpg")
    with desk.watching():
        desk.results(3)
    assert desk.screened == ["2_l.jpg"]


def test_a_writer_that_stalls_gives_one_graded_result(desk, photo_files):
    photo = photo_files[0].read_bytes()
    with desk.watching(patience=60), (desk.root / "1_l.jpg").open("wb", buffering=0) as file:
        eventually(lambda: len(desk.screened) == 1)
        file.write(photo[: len(photo) // 2])
        eventually(lambda: len(desk.screened) == 2)
        file.write(photo[len(photo) // 2 :])
        assert [result.status for result in desk.results(1)] == ["ok"]


def test_a_file_that_never_opens_is_rejected(desk):
    (desk.root / "1_l.jpg").write_text("not a photo")
    with desk.watching():
        assert [(r.patient_id, r.status) for r in desk.results(1)] == [("1", "rejected")]


def test_a_file_past_a_limit_is_rejected_with_no_wait(desk, photo_files):
    with (desk.root / "1_l.jpg").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    (desk.root / "2_l.dcm").write_bytes(bytes_of(dicom_of(photo_files[0], Rows=9000, Columns=9000)))
    with desk.watching(patience=600):
        assert ["over the limit" in result.reason for result in desk.results(2)] == [True, True]


def test_a_deleted_file_is_forgotten_but_those_of_an_unmounted_share_are_not(desk, photo_files, tmp_path):
    def remembered():
        return sorted(Path(file.path).name for file in desk.store.files.find())

    for name in ("1_l.jpg", "2_l.jpg"):
        shutil.copy(photo_files[0], desk.root / name)
    with desk.watching():
        eventually(lambda: len(remembered()) == 2)
    desk.root.rename(tmp_path / "share")
    desk.root.mkdir()
    WatchedFolder(desk, desk.root, None, 1, 1)._forget_missing()
    assert len(remembered()) == 2
    (tmp_path / "share/1_l.jpg").unlink()
    (tmp_path / "share").rename(desk.root)
    with desk.watching():
        eventually(lambda: remembered() == ["2_l.jpg"])


def test_a_scan_that_makes_the_model_fail_stops_nothing(desk, photo_files, monkeypatch):
    monkeypatch.setattr(desk.real.screeners()["retina"].model, "embed", lambda _: 1 / 0)
    shutil.copy(photo_files[0], desk.root / "1_l.jpg")
    with desk.watching():
        assert [result.status for result in desk.results(1)] == ["ungradable"]


def test_a_name_that_is_not_utf8_stops_nothing(desk, photo_files):
    shutil.copy(photo_files[0], desk.root / "1_l.jpg")
    with desk.watching():
        desk.results(1)
        shutil.copy(photo_files[1], desk.root / os.fsdecode(b"caf\xe9_l.jpg"))
        assert [result.status for result in desk.results(2)] == ["ok", "ok"]


def test_changes_that_send_no_event_are_found(desk, photo_files, tmp_path, monkeypatch):
    # As when a share is mounted again: the watch stays on the folder that was there before.
    monkeypatch.setattr(finder, "SWEEP_SECONDS", 0.2)
    shutil.copy(photo_files[0], desk.root / "1_l.jpg")
    with desk.watching():
        desk.results(1)
        time.sleep(0.3)
        desk.root.rename(tmp_path / "unmounted")
        time.sleep(0.5)
        desk.root.mkdir()
        shutil.copy(photo_files[1], desk.root / "2_l.jpg")
        desk.results(2)
        shutil.copy(photo_files[2], desk.root / "2_l.jpg")
        assert [result.patient_id for result in desk.results(3)] == ["1", "2", "2"]


def test_a_new_scan_does_not_wait_for_a_backlog(desk, photo_files):
    for number in range(200):
        shutil.copy(photo_files[0], desk.root / f"{number}_l.jpg")

    def commit_slowly(scans):
        time.sleep(0.1 * AT_ONCE)
        return desk.real.commit_all(scans)

    desk.commit_all = commit_slowly
    with desk.watching():
        desk.results(1)
        shutil.copy(photo_files[1], desk.root / "live_l.jpg")
        eventually(lambda: "live_l.jpg" in desk.screened)
    assert desk.screened.index("live_l.jpg") < 100


def test_a_scan_is_tried_again_after_a_full_disk(desk, photo_files, monkeypatch):
    monkeypatch.setattr(folder, "RETRY_SECONDS", 0.1)

    def fail_once(scans):
        desk.commit_all = desk.real.commit_all
        raise StoreError("The disk is full.")

    desk.commit_all = fail_once
    shutil.copy(photo_files[0], desk.root / "1_l.jpg")
    with desk.watching():
        assert [result.status for result in desk.results(1)] == ["ok"]


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(DiascreenError, match="not a folder"):
        WatchedFolder(None, tmp_path / "typo", None, 1, 1)


def test_photos_do_not_wait_for_any_number_of_series(desk, photo_files):
    released, screen = Event(), desk.screen

    def slow_for_series(scan, subject, task):
        screened = screen(scan, subject, task)
        assert task == "retina" or released.wait(200)
        return screened

    desk.screen = slow_for_series
    for number in range(2 * AT_ONCE):
        (desk.root / f"{number}.nii").write_bytes(b"a volume")
    with desk.watching():
        try:
            eventually(lambda: desk.screened, 120)
            shutil.copy(photo_files[0], desk.root / "1_l.jpg")
            assert [result.task for result in desk.results(1)] == ["retina"]
        finally:
            released.set()


def test_a_file_that_comes_while_its_study_is_screened_joins_its_series(desk, tmp_path):
    images, screened = np.ones((2, 6, 8, 8), np.uint16), []
    late, *rest = hearts.write_series(tmp_path / "study", images, lambda depth: f"1.2.{depth // 2}")
    for file in rest:
        shutil.copy(file, desk.root)
    watched = WatchedFolder(desk, desk.root, None, 0.1, 0)

    def screen(scan, subject, task):
        if not screened:
            shutil.copy(late, desk.root)
            eventually(lambda: watched._groups, 120)
        screened.append({file.name for file in scan.sources})
        return desk.real.screen(scan, subject, task)

    desk.screen = screen
    with running(watched.run):
        eventually(lambda: len(desk.store.files.find()) == 1 + len(rest), 120)
    assert [len(names) for names in screened if late.name in names] == [4]
