"""How long a head takes to tune, and how large a result is on the wire."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.speed.figures import Row, Run
from cloud_trainer.demo.synthetic import paint
from cloud_trainer.heads import Samples
from cloud_trainer.heads.bundling import head_of, with_head
from cloud_trainer.heads.tuning import tune
from edge_agent import Screener, Subject
from edge_agent.visits import local_time
from edge_agent.wire.results import result_to_proto
from edge_agent.wire.v1.uplink_pb2 import Item

READS = 1000


def measure(run: Run) -> Iterator[Row | str]:
    screener = Screener(run.bundle)
    subject = Subject(patient_id="P" * 16, accession="A" * 16, eye="left", study_uid="1." * 31 + "11")
    results = [screener.screen(paint(grade, 0), subject) for grade in range(5)]
    added = {"site": "s" * 16, "device": "d" * 32, "picked_for_review": True, "review_probability": 0.1}
    sent = (result_to_proto(replace(result, screened_at=local_time(), **added)) for result in results)
    size = max(Item(id=uuid.uuid4().hex, result=result).ByteSize() for result in sent)
    yield Row("A result on the wire, with its features and every identifier", "bytes", [size], most=1000)

    bundle, classes, rng = screener.bundle, screener.task.classes, np.random.default_rng(0)
    graded = [(grade, result.features) for grade, result in enumerate(results) if result.features]
    chosen = rng.integers(len(graded), size=READS)
    features = np.array([np.frombuffer(graded[one][1], "<f2") for one in chosen], float)
    features += rng.normal(size=features.shape) * bundle.manifest.feature_spread
    labels, patients = np.array([graded[one][0] for one in chosen]), (np.arange(READS) // 2).astype(str)
    samples, seconds = Samples(classes, features, labels, patients, np.ones(READS)), []
    for seed in range(1 if run.quick else 3):
        started = time.perf_counter()
        required = bundle.manifest.decision.required_sensitivity
        with_head(bundle, *tune(head_of(bundle, classes), samples, required, seed))
        seconds.append(time.perf_counter() - started)
    yield Row(f"Tuning a head on {READS:,} second reads", "s", seconds, most=10)
    yield "The second reads are synthetic: painted photos' features, with noise of the model's own spread."
