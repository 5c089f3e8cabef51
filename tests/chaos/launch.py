"""Runs one of the three commands, altered as the marker files in its folder say.

python -m tests.chaos.launch FOLDER COMMAND ARGUMENT...
"""

import os
import signal
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path
from threading import Event

HURRIED, CREDULOUS, DIES_AT_SWITCH = "hurried", "credulous", "dies-at-switch"


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def hurry():
    """Retry sooner, so that a short run is not spent waiting."""
    from edge_agent.updates import link
    from edge_agent.uplink import sender

    sender.GREETING_SECONDS = 0.5
    for module in (sender, link):
        module.FIRST_PAUSE_SECONDS, module.LONGEST_PAUSE_SECONDS = 0.2, 0.5


def break_the_acknowledgement():
    """Count a batch as delivered once it is sent, as a device would that trusted its broker."""
    from edge_agent.uplink import sender
    from edge_agent.wire.v1.uplink_pb2 import Receipt

    class Credulous:
        def __init__(self, connect, identity, answer):
            self._answer, self._epoch = answer, None
            self._transport = connect(identity, self._hear)
            self.close = self._transport.close

        def send(self, batch):
            self._transport.send(batch)
            if self._epoch:
                self._answer(Receipt(epoch=self._epoch, acknowledged=[item.id for item in batch.items]))

        def _hear(self, answer):
            self._epoch = getattr(answer, "epoch", None)
            self._answer(answer)

    honest = sender.Sender.__init__

    def credulous(self, outbox, identity, connect, *more, **named):
        honest(self, outbox, identity, lambda *both: Credulous(connect, *both), *more, **named)

    sender.Sender.__init__ = credulous


def die_at_a_switch(marker):
    """Once `marker` appears: when the next model is tested, and the record of it is about to be replaced."""
    from edge_agent.updates.model import CurrentModel

    save = CurrentModel.save

    def on_event(event, arguments):
        if event == "os.rename" and Path(arguments[1]).name == "releases.json":
            die()

    def fatal(self, tested=None, **changes):
        if tested and marker.exists():
            marker.unlink()
            sys.addaudithook(on_event)
        save(self, tested, **changes)

    CurrentModel.save = fatal


if __name__ == "__main__":
    folder, sys.argv = Path(sys.argv[1]), sys.argv[2:]
    time.sleep = lambda seconds: Event().wait(seconds)  # under libfaketime 0.9.10, Python 3.11's raises
    if sys.argv[0] == "edge-agent":
        die_at_a_switch(folder / DIES_AT_SWITCH)
        for name, alter in {HURRIED: hurry, CREDULOUS: break_the_acknowledgement}.items():
            if (folder / name).exists():
                alter()
    entry_points(group="console_scripts")[sys.argv[0]].load()()
