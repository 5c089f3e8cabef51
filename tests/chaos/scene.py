"""A running cluster with scans flowing into it: what a fault acts on."""

import math
import random
import time

from cloud_trainer.hub import releases
from edge_agent.bundle import Bundle
from tests.chaos.camera import TURN_SECONDS, Camera

PATIENCE_SECONDS = 180
TRICKLE_SECONDS = 0.5


class Scene:
    def __init__(self, cluster, seed):
        self.cluster, self.chance = cluster, random.Random(seed)
        self.cameras = {device: cluster.enter_context(Camera(device, seed)) for device in cluster.devices}
        self.released = Bundle.open("heart-risk")
        """The model that every device should end with."""

    @property
    def accepted(self):
        return sum(len(camera.accepted) for camera in self.cameras.values())

    @property
    def wanted(self):
        return sum(camera.wanted for camera in self.cameras.values())

    def device(self, uplink=None):
        return self.chance.choice([one for one in self.cluster.devices if uplink in (None, one.uplink)])

    def send(self, scans, seconds):
        """Start so many more scans, spread over the devices and over about so long."""
        each = math.ceil(max(scans, 0) / len(self.cameras))
        for camera in self.cameras.values():
            camera.per_turn = math.ceil(max(each, 1) * TURN_SECONDS / seconds)
            camera.wanted += each

    def until(self, condition):
        """The condition's first true value. Scans keep coming meanwhile, even past a fault's share."""
        due, accepted, deadline = 0, self.accepted, time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            now, before, accepted = time.monotonic(), accepted, self.accepted
            if accepted > before and self.wanted - accepted > len(self.cameras):
                deadline = now + PATIENCE_SECONDS  # a slow machine is still busy with the share
            assert now < deadline, f"no sign of it in {PATIENCE_SECONDS} s"
            if now > due:
                due = now + TRICKLE_SECONDS
                for camera in self.cameras.values():
                    camera.wanted += camera.idle
            time.sleep(0.1)
        return value

    def more(self, count, least=1):
        """Wait until `count()` has risen by `least`, and return by how much it has."""
        before = count()
        return self.until(lambda: (risen := count() - before) >= least and risen)

    def delivering(self, device):
        """Wait until its results are getting through."""
        self.more(lambda: device.outbox()["acknowledged"])
        return device

    def release(self, ballast=0):
        """A model that no device has, with a part of `ballast` bytes."""
        parts = {"ballast.bin": self.chance.randbytes(ballast)}
        self.released = self.released.replace(parts, name=f"chaos-{self.chance.randrange(10**6)}")
        return releases.publish(self.cluster.state, self.released, force=True)
