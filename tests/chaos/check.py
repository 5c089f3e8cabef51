"""What must hold once the faults are over. Each check yields what is wrong."""

import json
import math
from collections import Counter
from contextlib import suppress

from edge_agent import Screener
from edge_agent.gateway import Gateway
from tests.chaos.scene import PATIENCE_SECONDS
from tests.fleet import eventually

_DECIDED = ("scan_id", "status", "outcome", "label", "model")


def problems(scene):
    cluster = scene.cluster
    if ended := [one.log for one in cluster.processes if not one.running]:
        yield from (f"A process ended by itself: see {log}." for log in ended)
        return
    for device, camera in scene.cameras.items():
        yield from _drained(device, camera)
    # At once: a device that was acknowledged has no reason to send again.
    held = [record.result for record in Gateway(cluster.gateway.home).results()]
    yield from _exactly_once(scene, held)
    yield from _followed(cluster.gateway, held)
    for device, camera in scene.cameras.items():
        yield from _runs_the_release(device, camera, scene.released)
    for one in cluster.processes:
        if "Traceback" in one.log.read_text(errors="replace"):
            yield f"There is a traceback in {one.log}."


def _soon(condition):
    with suppress(AssertionError):
        return eventually(condition, PATIENCE_SECONDS)
    return False


def _drained(device, camera):
    with device.store() as store:
        if not _soon(lambda: camera.idle and store.count() >= len(camera.accepted)):
            yield f"{device.name} has {store.count()} results of {camera.wanted} scans."
        _soon(lambda: not store.outbox.counts()["pending"])
        if (counts := store.outbox.counts())["pending"] or counts["refused"]:
            yield f"{device.name} has not delivered everything: {counts}."


def _exactly_once(scene, held):
    copies, by_patient = Counter(one.patient_id for one in held), {one.patient_id: one for one in held}
    accepted, altered = set(), 0
    for device, camera in scene.cameras.items():
        name = device.identity.name
        accepted |= camera.accepted.keys()
        for patient in camera.accepted.keys() & copies.keys():
            answer = camera.accepted[patient] or {}
            expected = {field: answer[field] for field in _DECIDED if answer}
            expected |= {"site": device.site, "device": name, "status": "ok"}
            altered += any(getattr(by_patient[patient], field) != value for field, value in expected.items())
    counts = {
        "accepted scans are missing from the hub": len(accepted - copies.keys()),
        "scans are at the hub more than once": sum(count > 1 for count in copies.values()),
        "results at the hub are of no accepted scan": len(copies.keys() - accepted),
        "results at the hub are not what their device decided": altered,
    }
    yield from (f"{count} {what}." for what, count in counts.items() if count)


def _followed(gateway, held):
    said, unseen = "", {one.scan_id for one in held}

    def caught_up():
        nonlocal said
        lines, _, _ = gateway.log.read_text()[len(said) :].rpartition("\n")
        said += lines
        unseen.difference_update(json.loads(line)["scan_id"] for line in lines.split("\n") if line[:1] == "{")
        return not unseen

    if not _soon(caught_up):
        yield f"The following gateway missed {len(unseen)} results."


def _runs_the_release(device, camera, released):
    """It must score a new patient as the released bundle does here."""
    reference, probes = Screener(released), iter(range(10**9))

    def agrees():
        table = camera.table([f"{device.name}-probe-{next(probes)}"])
        (answer,), expected = camera.screen(table), reference.screen(table)
        close = math.isclose(answer["referable_score"], expected.referable_score, abs_tol=1e-6)
        return close and answer["model"] == released.id

    if not _soon(agrees):
        yield f"{device.name} does not run the last release: {device.note('updates')}"
