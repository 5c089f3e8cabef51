import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge_agent.bundle import BACKBONE, HEAD, MANIFEST, Bundle, digest
from edge_agent.bundle.archive import STARTERS
from edge_agent.bundle.signature import Release
from edge_agent.errors import BundleError
from edge_agent.updates import Models, model
from edge_agent.updates.fuse import CRASHED, STRIKES
from edge_agent.updates.installing import trials
from edge_agent.wire.v1.releases_pb2 import CurrentReleases

KEY = Ed25519PrivateKey.generate()


class Pinned:
    """An identity that has pinned KEY, so that a test can sign what no hub would."""

    site, release_key = "north", KEY.public_key()


class Device:
    def __init__(self, home):
        self.home, self.identity = home, Pinned()
        self.restart()

    def restart(self, *given):
        self.models = Models(self.home, lambda: self.identity, given)

    def offer(self, bundle, number, site=None, key=KEY, link=lambda part: [part], alter=None, compare=None):
        """Raises a refusal. With no bundle, the release withdraws."""
        parts = {digest(part): (name, part) for name, part in bundle.parts.items()} if bundle else {}
        self.fetched = []

        def fetch(wanted, offset):
            name, content = parts[wanted]
            self.fetched.append((name, offset))
            return link(content[offset:])

        empty = Release(number=number, task="retina", site=site, parts={})
        signed = (Release.of(bundle, number, site) if bundle else empty).sign(key)
        if alter:
            alter(signed)
        for refusal in self.models.offer(CurrentReleases(releases=[signed]), self.identity, fetch, compare):
            raise BundleError(refusal)

    def die_while_grading(self, screener=None):
        """Restart on the disk as it was in mid-scan."""
        left = self.home.with_name(f"{self.home.name}+")

        def read(model):
            shutil.copytree(self.home, left)
            raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            (screener or self.models["retina"]).grade(SimpleNamespace(read=read))
        self.home = left
        self.restart()

    @property
    def runs(self):
        return self.models["retina"].bundle.manifest.name

    @property
    def failures(self):
        return {trial.release: trial.failure for trial in trials(self.models.main) if trial.failure}


@pytest.fixture
def device(starter, tmp_path):
    return Device(tmp_path / "home")


def test_a_release_fetches_only_what_is_missing_and_survives_a_restart(device, starter):
    assert device.runs == "starter"
    device.offer(starter.replace(name="one"), 1)
    assert (device.runs, device.fetched) == ("one", [(MANIFEST, 0)])
    device.offer(starter.replace(name="two"), 2)
    device.offer(starter.replace(name="three"), 3)
    device.restart()
    running = device.models["retina"]
    device.offer(starter.replace(name="three"), 3)
    assert (device.runs, device.models["retina"]) == ("three", running)
    assert len(list((device.home / "models/retina/parts").iterdir())) == len(starter.parts) + 1


def renumber(signed):
    signed.statement = signed.statement.replace(b'"number":4', b'"number":9')


@pytest.mark.parametrize(
    ("offer", "fault"),
    [
        ({"number": 6, "site": "north", "key": Ed25519PrivateKey.generate()}, "not signed"),
        (
            {"number": 6, "site": "north", "alter": lambda signed: signed.ClearField("signature")},
            "not signed",
        ),
        ({"number": 4, "site": "north", "alter": renumber}, "not signed"),
        ({"number": 6, "site": "south"}, "another site"),
        ({"number": 5, "site": "north"}, "not newer"),
        ({"number": 4, "site": "north"}, "not newer"),
        ({"number": 6, "site": "north", "link": lambda content: [content[::-1]]}, "not the one"),
        ({"number": 6, "site": "north", "link": lambda content: iter(lambda: content, None)}, "not the one"),
    ],
)
def test_a_forged_unsigned_misdirected_replayed_or_altered_release_is_refused(device, starter, offer, fault):
    device.offer(starter.replace(name="good"), 5, "north")
    device.restart()
    with pytest.raises(BundleError, match=fault):
        device.offer(starter.replace(name="bad"), **offer)
    assert (device.runs, device.failures) == ("good", {})


def test_a_sites_release_outranks_the_fleets_until_it_is_withdrawn_and_cannot_be_replayed(device, starter):
    own, fleets = starter.replace(name="own"), starter.replace(name="fleet")
    device.offer(fleets, 1)
    device.offer(own, 2, "north")
    device.offer(fleets, 3)
    assert device.runs == "own"
    device.offer(None, 4, "north")
    assert device.runs == "fleet"
    with pytest.raises(BundleError, match="not newer"):
        device.offer(own, 2, "north")
    device.offer(None, 5)
    assert device.runs == "starter"


def test_a_release_that_fails_its_self_test_is_never_installed(device, starter):
    with pytest.raises(BundleError):
        device.offer(starter.replace({HEAD: starter.parts[BACKBONE]}, name="broken"), 1)
    assert device.runs == "starter"
    device.restart()
    assert (device.runs, list(device.failures)) == ("starter", [1])


def test_a_release_whose_fp32_backbone_is_broken_is_refused_though_int8_would_serve(device):
    shipped = Bundle.open("retina")
    with pytest.raises(BundleError):
        device.offer(shipped.replace({BACKBONE: shipped.parts[HEAD]}, name="broken"), 1)
    assert device.runs == "starter"


def test_a_release_that_failed_is_taken_up_once_the_cause_is_gone(device, starter, monkeypatch):
    def too_old(*_):
        raise BundleError("Upgrade Diascreen.")

    with monkeypatch.context() as patch, pytest.raises(BundleError, match="Upgrade"):
        patch.setattr(model, "FusedScreener", too_old)
        device.offer(starter.replace(name="one"), 1)
    device.restart()
    device.offer(starter.replace(name="one"), 1)
    assert (device.runs, device.failures) == ("one", {})


def test_a_part_that_the_hub_has_lost_holds_up_no_other_task(device, starter):
    def fetch(wanted, offset):
        if wanted != digest(retina.parts[MANIFEST]):
            raise ConnectionError
        return [retina.parts[MANIFEST]]

    risk, retina = Bundle.open(STARTERS / "heart-risk.bundle"), starter.replace(name="one")
    offer = CurrentReleases(releases=[Release.of(risk, 1).sign(KEY), Release.of(retina, 2).sign(KEY)])
    with pytest.raises(ConnectionError):
        device.models.offer(offer, device.identity, fetch)
    assert device.runs == "one"


def test_a_release_that_keeps_crashing_gives_way_to_the_one_before(device, starter, photo_files):
    device.offer(starter.replace(name="one"), 1)
    device.offer(starter.replace(name="two"), 2)
    for _ in range(STRIKES - 1):
        device.die_while_grading()
    assert device.models["retina"].screen(photo_files[0]).status == "ok"
    for _ in range(STRIKES):
        assert device.runs == "two"
        device.die_while_grading()
    assert (device.runs, device.failures) == ("one", {2: CRASHED})
    with pytest.raises(BundleError, match="crashed"):
        device.offer(starter.replace(name="two"), 2)


def test_a_release_that_dies_late_in_its_shadow_run_is_not_tried_for_ever(device, starter, photo_files):
    def compare(candidate):
        candidate.screen(photo_files[0])
        device.die_while_grading(candidate)
        raise KeyboardInterrupt

    for _ in range(STRIKES):
        with pytest.raises(KeyboardInterrupt):
            device.offer(starter.replace(name="one"), 1, compare=compare)
    assert (device.runs, device.failures) == ("starter", {1: CRASHED})


def test_a_broken_download_resumes(device, starter):
    def cut(content):
        yield content[:100]
        raise ConnectionError

    with pytest.raises(ConnectionError):
        device.offer(starter.replace(name="one"), 1, link=cut)
    device.restart()
    device.offer(starter.replace(name="one"), 1)
    assert (device.runs, device.fetched) == ("one", [(MANIFEST, 100)])


def test_a_release_damaged_on_disk_gives_way_until_it_is_resent(device, starter):
    bundle = starter.replace(name="two")
    device.offer(bundle, 2)
    (device.home / "models/retina/parts" / digest(bundle.parts[MANIFEST])).write_bytes(b"rot")
    device.restart()
    assert device.runs == "starter"
    with pytest.raises(BundleError, match="not newer"):
        device.offer(starter.replace(name="one"), 1)
    device.offer(bundle, 2)
    assert device.runs == "two"


def test_tasks_have_their_own_releases_and_load_when_first_needed(device, starter, tmp_path):
    risk = Bundle.open(STARTERS / "heart-risk.bundle")
    starter.replace(name="given").write(tmp_path / "given.bundle")
    device.restart(str(tmp_path / "given.bundle"))
    assert (list(device.models), device.models.get("heart-risk")) == (["retina"], None)
    device.offer(starter.replace(name="passed-over"), 2, "north")
    device.offer(risk, 1)
    assert (list(device.models), device.models.running()) == (["retina", "heart-risk"], {})
    assert (device.runs, device.models["heart-risk"].bundle.id) == ("given", risk.id)
    assert {task: it.release for task, it in device.models.running().items()} == {
        "retina": None,
        "heart-risk": 1,
    }
