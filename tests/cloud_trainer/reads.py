"""Putting graded scans and their second reads in a hub's database, as a device's batches would."""

import uuid

from cloud_trainer.hub.store.results import Author, Scan, editing
from edge_agent.decision import CLASSES
from edge_agent.result import Result
from edge_agent.wire.results import result_to_proto
from edge_agent.wire.v1.reads_pb2 import SecondRead


def graded(referable, task="retina", **fields):
    classes = CLASSES[task]
    label = classes.names[list(classes.referable).index(referable)]
    defaults = {"model": "first", "picked_for_review": True, "review_probability": 1.0}
    return Result(
        scan_id=uuid.uuid4().hex,
        task=task,
        status="ok",
        outcome=classes.outcomes[label],
        label=label,
        probabilities={label: 1.0},
        referable=referable,
        referable_score=float(referable),
        runtime="onnx",
        **defaults | {"patient_id": uuid.uuid4().hex} | fields,
    )


def store(hub, site, cases):
    """Each case is a result, and its read's label or None."""
    ids = [result.scan_id for result, _ in cases]
    device = Author(site, f"{site}-device")
    with hub.database.writing() as connection, editing(connection, ids) as edit:
        for result, label in cases:
            edit.add(Scan.sent(device, result_to_proto(result)))
            if label:
                read = SecondRead(scan_id=result.scan_id, task=result.task, label=label, reader="grader")
                edit.amend(device, read)
