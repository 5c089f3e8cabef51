"""ECG printouts in cross-validation, with the ink lifted by CHE and Otsu or by a fixed threshold."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from cloud_trainer.data.labels import Example
from cloud_trainer.data.splits import Split, require_both_sides
from cloud_trainer.metrics import Labels
from cloud_trainer.reproduce.heart_images.heads import HEADS, WITH, WITHOUT, decisions
from cloud_trainer.reproduce.report import Runs
from cloud_trainer.training.embed import pooled
from cloud_trainer.training.start import starting_trunk
from cloud_trainer.training.tasks.ecg import Case, EcgRecipe, assemble, simulate
from cloud_trainer.training.tasks.run import Learnt, Run, open_all
from edge_agent.decision import ECG_FINDINGS
from edge_agent.errors import Ungradable
from edge_agent.tasks.ecg.page import Layout, read_grid
from edge_agent.tasks.ecg.trace import Trace, read_trace
from edge_agent.tasks.ecg.waves import chart

_HALF_WHITE = 128


class Pages:
    """Embedded once by a frozen trunk. All that is fitted is so within each fold."""

    def __init__(self, real: Sequence[Case], recipe: EcgRecipe) -> None:
        require_both_sides((example for example, _ in real), ECG_FINDINGS, "cross-validation")
        self._run, self._recipe = Run(ECG_FINDINGS, Split([], [], []), Path(), {}), recipe
        self.truth = np.array([example.label for example, _ in real])
        self._cases, self._trunk = [*real, *simulate(self._run, real, recipe)], starting_trunk(recipe)
        self._embedded = pooled(self._trunk, (chart(trace) for _, trace in self._cases), len(self._cases))

    def folds(self, count: int, seed: int) -> Iterator[tuple[Labels, Labels, Learnt]]:
        """The real pages that are fitted, those that are left out, and the features of both."""
        patients = np.array([example.patient for example, _ in self._cases])
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=100 + seed)
        for fit, test in splitter.split(self.truth, self.truth, patients[: len(self.truth)]):
            fitted = np.flatnonzero(~np.isin(patients, patients[test]))
            rows = [*fitted, *test]
            cases, embedded = [self._cases[n] for n in rows], self._embedded[rows]
            yield (
                fit,
                test,
                assemble(self._run, self._trunk, cases, embedded, len(fit), len(fitted), self._recipe),
            )


def compare(
    examples: Sequence[Example], recipe: EcgRecipe, folds: int, seeds: range
) -> dict[str, Mapping[str, Runs]]:
    """Accuracy by preparation and head. A page that cannot be read counts as wrong."""
    traces = open_all(examples, lambda content: _traces(content, recipe.layout))
    rows: dict[str, Mapping[str, Runs]] = {}
    for way in (WITH, WITHOUT):
        pages = Pages([(examples[n], read[way]) for n, read in traces.items() if way in read], recipe)
        right = {name: [0.0] * len(seeds) for name in HEADS}
        for seed in seeds:
            for _, test, learnt in pages.folds(folds, seed):
                for name, decided in decisions(learnt.fitting, learnt.checking.features, seed).items():
                    right[name][seed] += (decided == pages.truth[test]).sum() / len(examples)
        rows[way] = {**right, "readable": [len(pages.truth) / len(examples)]}
    return rows


def _traces(content: bytes, layout: Layout) -> dict[str, Trace]:
    grid, traces = read_grid(content, layout), {}
    for way, ink in ((WITH, grid.ink), (WITHOUT, grid.pixels[..., 0] < _HALF_WHITE)):
        with suppress(Ungradable):
            traces[way] = read_trace(ink, layout)
    return traces
