"""Scoring networks on spoilt copies of the test pictures, as the ISCNN paper does."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax
from skimage.metrics import structural_similarity
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score
from torch import nn

from cloud_trainer.metrics import Array, Labels
from cloud_trainer.reproduce.classifier import apply
from cloud_trainer.reproduce.report import Claim, Runs, Table, beats, spread
from edge_agent.runtime.onnx import Floats

CLEAN = "clean"
SSIM = "first-layer SSIM"
MEASURES = ("accuracy", "precision", "recall", "F1", "AUC", SSIM)

_COMPARED = 20  # pictures, for SSIM


class Scores:
    """Every measure of every network under every condition, once for each seed."""

    def __init__(self, truth: Labels, classes: int) -> None:
        self._truth, self._classes = truth, classes
        self.runs: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        """By network, condition and measure."""
        self._confusions: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros((classes, classes)))

    def add(self, name: str, network: nn.Sequential, condition: str, clean: Floats, spoilt: Floats) -> None:
        """Precision, recall, F1 and AUC are means over the classes."""
        truth, chances = self._truth, softmax(apply(network, spoilt).astype(np.float64), axis=1)
        decided = chances.argmax(axis=1)
        figures = [
            np.mean(decided == truth),
            *precision_recall_fscore_support(truth, decided, average="macro", zero_division=0)[:3],
            np.mean([roc_auc_score(truth == label, chances[:, label]) for label in np.unique(truth)]),
        ]
        if any(isinstance(layer, nn.Conv2d) for layer in network):
            figures.append(first_layer_ssim(network, clean[:_COMPARED], spoilt[:_COMPARED]))
        for measure, figure in zip(MEASURES, figures, strict=False):
            self.runs[name, condition, measure].append(float(figure))
        self._confusions[name, condition] += confusion_matrix(truth, decided, labels=range(self._classes))

    def add_accuracy(self, name: str, network: nn.Module, condition: str, spoilt: Floats) -> None:
        right = apply(network, spoilt).argmax(axis=1) == self._truth
        self.runs[name, condition, "accuracy"].append(float(right.mean()))

    def across(self, title: str, measure: str, conditions: Sequence[str], style: str = ".3f") -> Table:
        return self._table(title, {condition: (condition, measure) for condition in conditions}, style)

    def under(self, title: str, condition: str) -> Table:
        return self._table(title, {measure: (condition, measure) for measure in MEASURES}, ".3f")

    def _table(self, title: str, columns: Mapping[str, tuple[str, str]], style: str) -> Table:
        rows: dict[str, dict[str, Runs]] = {
            name: {head: runs for head, key in columns.items() if (runs := self.runs.get((name, *key)))}
            for name in self._names
        }
        return Table(title, rows, style)

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _, _ in self.runs))

    def contest(
        self, claim: str, name: str, control: str, condition: str, measure: str = "accuracy"
    ) -> Claim:
        """That one network scores above another."""
        ours, theirs = (self.runs[each, condition, measure] for each in (name, control))
        style = ".1%" if measure == "accuracy" else ".3f"
        return Claim(
            claim,
            f"{name}: {spread(ours, style)}",
            f"{control}: {spread(theirs, style)}",
            beats(ours, theirs),
        )

    def curves(self, measure: str, panels: Mapping[str, Mapping[str, str]], axis: str) -> Figure:
        """Each panel maps the ticks of its axis to conditions."""
        figure = Figure(figsize=(3.4 * len(panels) + 2.5, 3.8), layout="constrained")
        plots = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for plot, (title, ticks) in zip(plots, panels.items(), strict=True):
            for name in self._names:
                runs = np.array([self.runs[name, condition, measure] for condition in ticks.values()])
                deviations = runs.std(axis=1, ddof=min(runs.shape[1] - 1, 1))
                plot.errorbar(list(ticks), runs.mean(axis=1), deviations, marker=".", label=name)
            plot.set(title=title, xlabel=axis)
        plots[0].set_ylabel(measure)
        figure.legend(*plots[0].get_legend_handles_labels(), loc="outside right center")
        return figure

    def confusion(self, names: Sequence[str], conditions: Sequence[str]) -> Figure:
        figure = Figure(figsize=(3 * len(names) + 1, 3 * len(conditions)), layout="constrained")
        plots = figure.subplots(len(conditions), len(names), sharex=True, sharey=True, squeeze=False)
        for (row, column), plot in np.ndenumerate(plots):
            counts = self._confusions[names[column], conditions[row]]
            shown = plot.imshow(counts / counts.sum(axis=1, keepdims=True).clip(1), "Blues", vmin=0, vmax=1)
            plot.set_title(f"{names[column]}\n{conditions[row]}", fontsize="medium")
            plot.locator_params(integer=True, min_n_ticks=2)
        figure.supxlabel("class decided")
        figure.supylabel("true class")
        figure.colorbar(shown, ax=plots, label="share of the true class, over all seeds")
        return figure


def first_layer_ssim(network: nn.Sequential, clean: Floats, spoilt: Floats) -> float:
    """Fig. 2: how alike the first convolution's maps are, for a picture and its spoilt copy."""
    layers = list(network)
    front = nn.Sequential(*layers[: 1 + next(n for n, x in enumerate(layers) if isinstance(x, nn.Conv2d))])
    ours, theirs = apply(front, clean), apply(front, spoilt)
    ranges = np.ptp(ours, axis=(2, 3), keepdims=True) + 1e-6
    ours, theirs = ((maps / ranges).reshape(-1, *maps.shape[2:]) for maps in (ours, theirs))
    return float(structural_similarity(ours, theirs, data_range=1, channel_axis=0))  # type: ignore[no-untyped-call]
