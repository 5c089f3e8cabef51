"""A shadow run: a candidate beside the current model on the device's recent scans. No result changes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, cast

import numpy as np

from edge_agent.errors import Rejected, Ungradable
from edge_agent.result import Result
from edge_agent.runtime import Model
from edge_agent.sandbox import Sandbox
from edge_agent.screener import Screener
from edge_agent.store import Store
from edge_agent.tasks import Readable, Reading

MOST_SCANS = 200
MOST_PHOTOS = 20
"""For a new backbone, which must see each scan whole."""

_Finding = Mapping[str, Any]


class ShadowRun:
    def __init__(self, store: Store, sandbox: Sandbox, screeners: Mapping[str, Screener]) -> None:
        self._store = store
        self._sandbox = sandbox
        self._screeners = screeners

    def __call__(self, candidate: Screener) -> dict[str, int | float]:
        pairs = list(self._pairs(candidate))
        graded = [(old, new) for old, new in pairs if new]
        return {
            "scans": len(pairs),
            "newly_referred": sum(new["referable"] > old["referable"] for old, new in graded),
            "newly_routine": sum(new["referable"] < old["referable"] for old, new in graded),
            "newly_retake": len(pairs) - len(graded),
            "score_shift": fmean(
                [new["referable_score"] - old["referable_score"] for old, new in graded] or [0]
            ),
        }

    def _pairs(self, candidate: Screener) -> Iterator[tuple[_Finding, _Finding | None]]:
        task, photos = candidate.bundle.manifest.task, 0
        recent = [case.result for case in self._store.cases.recent(task, MOST_SCANS)]
        if not recent or not (current := self._screeners.get(task)):
            return
        for result in recent:
            if not (_shares_backbone(current, result) and (old := self._by_head(current, result))):
                continue
            if _shares_backbone(candidate, result):
                yield old, self._by_head(candidate, result)
            elif photos < MOST_PHOTOS and (content := self._store.photos.read(result.scan_id)):
                photos += 1
                yield old, graded_again(self._sandbox, candidate, content)

    @staticmethod
    def _by_head(screener: Screener, result: Result) -> _Finding | None:
        try:
            return screener.grade(cast(Readable, _Embedded(result.features or b"")))
        except Ungradable:
            return None


def graded_again(sandbox: Sandbox, screener: Screener, content: bytes) -> _Finding | None:
    """None if this model cannot grade the kept scan."""
    try:
        return screener.grade(sandbox.call(screener.task.prepare, content))
    except (Rejected, Ungradable):
        return None


def _shares_backbone(screener: Screener, result: Result) -> bool:
    return bool(result.features) and result.backbone_id == screener.origin["backbone_id"]


@dataclass(frozen=True)
class _Embedded:
    features: bytes

    def read(self, model: Model) -> Reading:
        return Reading(np.frombuffer(self.features, "<f2").astype(np.float32))
