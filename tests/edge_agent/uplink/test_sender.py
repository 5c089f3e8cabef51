import signal
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from edge_agent.errors import DiascreenError
from edge_agent.store import Store
from edge_agent.uplink import TRANSPORTS, Sender, sender, window
from edge_agent.wire.v1.uplink_pb2 import Receipt
from tests.edge_agent.threads import running
from tests.fleet import RunningHub, eventually, graded


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with RunningHub(tmp_path_factory.mktemp("uplink") / "hub") as hub:
        yield hub


class Device:
    """A device at a site of its own, on a real transport whose receipts can be lost."""

    def __init__(self, identity, store, transport):
        self.identity, self.store, self.transport = identity, store, transport
        self.states, self.sent = [], []
        self.loses_receipts = False

    def connect(self, identity, answer):
        def hear(heard):
            if not (self.loses_receipts and isinstance(heard, Receipt) and heard.acknowledged):
                answer(heard)

        transport = TRANSPORTS[self.transport](identity, hear)
        send = transport.send
        transport.send = lambda batch: (self.sent.extend(i.result.scan_id for i in batch.items), send(batch))
        return transport

    @contextmanager
    def sending(self, keep_seconds=1e6, timeout=30):
        outbox = self.store.outbox
        with running(
            Sender(outbox, self.identity, self.connect, self.states.append, keep_seconds, timeout).run
        ):
            yield

    def drain(self):
        eventually(lambda: not self.store.outbox.counts()["pending"])

    def at(self, hub):
        return sorted(result.scan_id for result in hub.results(self.identity.site))


@pytest.fixture(params=TRANSPORTS)
def device(request, hub, tmp_path):
    identity = hub.enrol(tmp_path, tmp_path.name.lower().replace("_", "-"))
    with closing(Store(tmp_path)) as store:
        yield Device(identity, store, request.param)


def test_lost_receipts_bound_the_window_and_then_cause_a_resend(hub, device):
    scans = [f"{number:03}" for number in range(300)]
    for scan in scans:
        device.store.commit(graded(scan))
    device.loses_receipts = True
    with device.sending(timeout=2):
        eventually(lambda: len(device.states) > 1)
        assert len(set(device.sent)) == window.LEAST_ITEMS
        assert scans[-1] in device.sent[: window.LEAST_ITEMS]
        assert device.store.outbox.counts()["pending"] == len(scans)
        device.loses_receipts = False
        device.drain()
    assert device.at(hub) == scans


def test_a_hub_that_greets_and_then_fails_is_tried_less_and_less_often(tmp_path):
    class Failing:
        def __init__(self, _identity, answer):
            self.send = lambda batch: answer(DiascreenError("Full.") if batch.items else Receipt(epoch="1"))
            self.close = lambda: None

    pauses, identity = [], SimpleNamespace(check_dates=lambda: None)
    with closing(Store(tmp_path)) as store:
        store.commit(graded("a"))
        stop = SimpleNamespace(wait=pauses.append, is_set=lambda: len(pauses) == 8)
        Sender(store.outbox, identity, Failing, lambda _: None, 1e6).run(stop)
    assert pauses[0] <= sender.FIRST_PAUSE_SECONDS
    assert sender.LONGEST_PAUSE_SECONDS / 2 <= pauses[-1] <= sender.LONGEST_PAUSE_SECONDS


def test_a_hub_with_another_epoch_gets_what_the_last_one_acknowledged(hub, device):
    device.store.commit(graded("a"))
    [item] = device.store.outbox.pending(1)
    device.store.outbox.settle(Receipt(epoch="before the restore", acknowledged=[item.id]))
    with device.sending():
        assert eventually(lambda: device.at(hub)) == ["a"]


def test_acknowledged_items_expire_on_an_idle_link(device, monkeypatch):
    monkeypatch.setattr(sender, "HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(sender, "AGEING_SECONDS", 0.1)
    device.store.commit(graded("a"))
    with device.sending(keep_seconds=0.3):
        eventually(lambda: not any(device.store.outbox.counts().values()))
    assert device.store.count() == 1


def test_a_frozen_hub_is_reported_and_loses_nothing(hub, device):
    with device.sending(timeout=1):
        eventually(lambda: sender.CONNECTED in device.states)
        hub.process.send_signal(signal.SIGSTOP)
        try:
            device.store.commit(graded("a"))
            eventually(lambda: "no receipt" in device.states[-1])
        finally:
            hub.process.send_signal(signal.SIGCONT)
        device.drain()
    assert device.at(hub) == ["a"]
