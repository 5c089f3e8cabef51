"""The ROC curve, the confusion matrix and the calibration curve."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from cloud_trainer.metrics import calibration
from cloud_trainer.training.answers import Answers

_INK = "#0b6477"


def draw_plots(answers: Answers) -> bytes:
    """All three side by side, as SVG."""
    figure, svg = Figure((13, 4.2), layout="constrained"), io.BytesIO()
    for draw, axes in zip((_roc, _confusion, _calibration), figure.subplots(1, 3), strict=True):
        draw(axes, answers)
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _roc(axes: Axes, answers: Answers) -> None:
    figures = answers.figures()
    axes.plot(*roc_curve(answers.referable, answers.score)[:2], color=_INK)
    axes.plot(1 - figures["specificity"], figures["sensitivity"], "o", color="#c2410c", label="the threshold")
    axes.axhline(answers.required_sensitivity, color="grey", linestyle=":", label="required sensitivity")
    axes.set(title="ROC", xlabel="1 − specificity", ylabel="sensitivity")
    axes.legend(loc="lower right", frameon=False)


def _confusion(axes: Axes, answers: Answers) -> None:
    names = [name.replace("_", " ") for name in answers.classes.names]
    counts = np.zeros((len(names), len(names) + 1), int)
    np.add.at(counts, (answers.truth, answers.decided), 1)  # a refusal indexes the last column
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names) + 1), [*names, "refused"], rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(title="Confusion", xlabel="model", ylabel="truth")


def _calibration(axes: Axes, answers: Answers) -> None:
    promised, found, count = calibration(answers.score, answers.referable, answers.graded.astype(np.float64))
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.scatter(promised, found, 10 + 400 * count / max(count.sum(), 1), color=_INK)
    axes.set(title="Calibration", xlabel="referable score", ylabel="share that is referable")
