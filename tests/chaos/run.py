"""One run: scans flow, each fault strikes once in a seeded order, and then everything is counted."""

import time
from dataclasses import dataclass, field

from tests.chaos import check
from tests.chaos.cluster import Cluster
from tests.chaos.faults import faults_for
from tests.chaos.launch import HURRIED
from tests.chaos.scene import PATIENCE_SECONDS, Scene

SCANS_A_SECOND = 150


@dataclass
class Report:
    scans: int = 0
    struck: dict[str, str] = field(default_factory=dict)
    """Each fault's proof."""
    problems: list[str] = field(default_factory=list)


def run(
    folder, model, scans, seed, *, sites=("north", "south"), embedded=False, markers=(), only=None, say=print
):
    """`model` is a retina bundle's file, `markers` are `launch`'s, and `only` names the faults to keep."""
    faults, report, began = faults_for(embedded), Report(), time.monotonic()
    names = list(faults if only is None else only)
    clocks = any("clock" in name for name in names)
    with Cluster(folder, model, sites=sites, embedded=embedded, markers=markers, clocks=clocks) as cluster:
        cluster.start()
        scene = Scene(cluster, seed)
        scene.chance.shuffle(names)
        for done, name in enumerate(names):
            share = (scans - scene.wanted) / (len(names) - done)
            seconds = max(share / SCANS_A_SECOND, 0.1)
            scene.send(share, seconds)
            time.sleep(scene.chance.uniform(0, seconds / 2))  # the moment is part of the fault
            try:
                report.struck[name] = faults[name](scene)
            except AssertionError as error:
                report.problems.append(f"'{name}' did not strike, or was not recovered from: {error}")
                break  # or each of the rest might wait out its own patience
            say(f"{time.monotonic() - began:5.0f} s {scene.accepted:6} scans  {name}: {report.struck[name]}")
            for device in cluster.devices if HURRIED in markers else ():
                device.proxies["mqtt"].cut()  # spares the wait for a receipt that the fault took
            deadline = time.monotonic() + PATIENCE_SECONDS
            while scene.wanted - scene.accepted > max(share, 20) and time.monotonic() < deadline:
                time.sleep(0.1)  # so that the scans are spread over the faults on a slow machine too
        report.problems += check.problems(scene)
        report.scans = scene.accepted
    return report
