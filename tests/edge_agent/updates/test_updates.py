import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge_agent.bundle import BACKBONE, HEAD, MANIFEST, Bundle, archive, digest
from edge_agent.bundle.signature import Release
from edge_agent.errors import BundleError
from edge_agent.updates import CurrentModel, ReleaseWatcher
from edge_agent.updates.watcher import UP_TO_DATE
from tests.edge_agent.threads import running
from tests.fleet import RunningHub, eventually

KEY = Ed25519PrivateKey.generate()


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with RunningHub(tmp_path_factory.mktemp("updates") / "hub") as hub:
        yield hub


@pytest.fixture(autouse=True)
def starter(bundle_file, tmp_path, monkeypatch):
    bundle = Bundle.open(bundle_file).replace(name="starter")
    bundle.write(tmp_path / "starters/retina.bundle")
    monkeypatch.setattr(archive, "STARTERS", tmp_path / "starters")
    return bundle


class Device:
    """A device that has pinned KEY, so that a test can sign what no hub would."""

    def __init__(self, hub, home):
        self.home = home
        self.identity = hub.enrol(home, "north")
        self.identity.release_key = KEY.public_key()
        self.restart()

    def restart(self, given=None):
        self.model = CurrentModel(self.home, self.identity, given)

    def offer(self, bundle, number, site=None, key=KEY, link=lambda content: [content]):
        parts = {digest(content): (name, content) for name, content in bundle.parts.items()}
        self.fetched = []

        def fetch(wanted, offset):
            name, content = parts[wanted]
            self.fetched.append((name, offset))
            return link(content[offset:])

        return self.model.offer(Release.of(bundle, number, site).sign(key), self.identity, fetch)

    @property
    def runs(self):
        return self.model.screener.bundle.manifest.name


@pytest.fixture
def device(hub, tmp_path):
    return Device(hub, tmp_path / "home")


def test_a_release_fetches_only_what_is_missing_and_survives_a_restart(device, starter):
    assert device.runs == "starter"
    assert device.offer(starter.replace(name="one"), 1)
    assert (device.runs, device.fetched) == ("one", [(MANIFEST, 0)])
    device.offer(starter.replace(name="two"), 2)
    device.restart()
    assert device.runs == "two"
    assert not device.offer(starter.replace(name="two"), 2)
    assert len(list((device.home / "models/retina").iterdir())) == len(starter.parts)


@pytest.mark.parametrize(
    ("offer", "fault"),
    [
        ({"number": 6, "site": "north", "key": Ed25519PrivateKey.generate()}, "not signed"),
        ({"number": 6, "site": "south"}, "another site"),
        ({"number": 5, "site": "north"}, "not newer"),
        ({"number": 4, "site": "north"}, "not newer"),
        ({"number": 6}, "site has its own"),
        ({"number": 6, "site": "north", "link": lambda content: [content[::-1]]}, "not the one"),
        ({"number": 6, "site": "north", "link": lambda content: iter(lambda: content, None)}, "not the one"),
    ],
)
def test_a_forged_misdirected_replayed_or_altered_release_is_refused(device, starter, offer, fault):
    device.offer(starter.replace(name="good"), 5, "north")
    device.restart()
    with pytest.raises(BundleError, match=fault):
        device.offer(starter.replace(name="bad"), **offer)
    assert device.runs == "good"


def test_a_release_that_fails_its_self_test_is_never_installed(device, starter):
    with pytest.raises(BundleError):
        device.offer(starter.replace({HEAD: starter.parts[BACKBONE]}, name="broken"), 1)
    assert device.runs == "starter"
    device.restart()
    assert device.runs == "starter"


def test_a_broken_download_resumes(device, starter):
    def cut(content):
        yield content[:100]
        raise ConnectionError

    with pytest.raises(ConnectionError):
        device.offer(starter.replace(name="one"), 1, link=cut)
    device.restart()
    device.offer(starter.replace(name="one"), 1)
    assert (device.runs, device.fetched) == ("one", [(MANIFEST, 100)])


def test_a_release_damaged_on_disk_gives_way_to_the_starter_until_it_is_resent(device, starter):
    bundle = starter.replace(name="two")
    device.offer(bundle, 2)
    (device.home / "models/retina" / digest(bundle.parts[MANIFEST])).write_bytes(b"rot")
    device.restart()
    assert device.runs == "starter"
    with pytest.raises(BundleError, match="not newer"):
        device.offer(starter.replace(name="one"), 1)
    device.offer(bundle, 2)
    assert device.runs == "two"


def test_a_given_model_outranks_every_release(device, starter, tmp_path):
    device.offer(starter.replace(name="one"), 1, "north")
    starter.replace(name="given").write(tmp_path / "given.bundle")
    device.restart(given=str(tmp_path / "given.bundle"))
    assert not device.offer(starter.replace(name="two"), 2, "north")
    assert device.runs == "given"


def test_a_device_follows_its_hub_past_a_bad_release(hub, starter, tmp_path):
    identity = hub.enrol(tmp_path / "home", "north")
    model, states = CurrentModel(tmp_path / "home", identity), []
    with running(ReleaseWatcher(model, identity, states.append).run):
        hub.release(starter.replace(name="fleet"))
        eventually(lambda: model.screener.bundle.manifest.name == "fleet")
        hub.release(starter.replace({HEAD: b"not a graph"}), "north")
        eventually(lambda: states and states[-1].startswith("Refused"))
        assert model.screener.bundle.manifest.name == "fleet"
        hub.release(starter.replace(name="site"), "north")
        eventually(lambda: states[-1] == UP_TO_DATE)
        assert model.screener.bundle.manifest.name == "site"
