"""Batches of lifelike results. They are stamped from templates, since the hub's cores must make them too."""

import os
import random
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone

from edge_agent.result import MAX_FEATURES
from edge_agent.wire.results import result_to_proto
from edge_agent.wire.v1.uplink_pb2 import Batch, Item
from tests.fleet import graded

GRADES = (0,) * 40 + (1,) * 5 + (2, 2, 2, 3, 4)
REVIEWED_SHARE = 0.1


def results() -> Iterator[bytes]:
    """Each is a batch of one new result, and joined they are a larger batch. A patient has two."""
    rng = random.Random(0)
    visits = [_templates(grade, rng) for grade in GRADES]
    while True:
        patient = os.urandom(8).hex().encode()
        for template in rng.choice(visits):
            unique = os.urandom(32).hex().encode()
            yield template % (unique[:32], unique[32:], patient, patient)


def _templates(grade: int, rng: random.Random) -> list[bytes]:
    item, scan, patient, accession = blanks = "I" * 32, "S" * 32, "P" * 16, "A" * 16
    chance = 1 if grade >= 2 else REVIEWED_SHARE
    result = graded(
        scan,
        grade,
        patient_id=patient,
        accession=accession,
        study_uid="1." * 31 + "11",
        unfamiliarity=0.4,
        backbone_id="b" * 16,
        features=rng.randbytes(2 * MAX_FEATURES),
        screened_at=datetime.now(timezone.utc),
        picked_for_review=rng.random() < chance,
        review_probability=chance,
    )
    templates = []
    for eye in ("left", "right"):
        batch = Batch(items=[Item(id=item, result=result_to_proto(replace(result, eye=eye)))])
        template = batch.SerializeToString().replace(b"%", b"%%")
        for blank in blanks:
            template = template.replace(blank.encode(), b"%b")
        templates.append(template)
    return templates
