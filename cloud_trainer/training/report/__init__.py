"""An evaluation, written out: one page that needs no other file, and each scan's prediction."""

import base64
import csv
import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cloud_trainer.training.answers import Answers
from cloud_trainer.training.evaluate import Screened
from cloud_trainer.training.report.plots import draw_plots
from edge_agent.files import write_atomically

_MISTAKES = 6


def write_report(screened: Screened, folder: Path) -> dict[str, Any]:
    """Write `report.html` and `predictions.csv`. Returns the figures, per scan and per visit."""
    answers = screened.answers
    # Where every patient has a referable scan, visits have no specificity.
    units = {"scan": answers, "visit": answers.by_visit()}
    units = {unit: each for unit, each in units.items() if not each.referable.all()}
    figures = {
        unit: {"figures": each.figures(), "intervals": each.intervals()} for unit, each in units.items()
    }
    pages = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("report.html").render(
        bundle=screened.screener.bundle,
        evaluation=screened.evaluation,
        figures=figures,
        plots={unit: _inline(draw_plots(each), "svg+xml") for unit, each in units.items()},
        mistakes=_worst_mistakes(screened, answers),
    )
    write_atomically(folder / "report.html", page.encode(errors="replace"), 0o600)
    write_atomically(folder / "predictions.csv", _predictions(screened).encode("utf-8-sig", "replace"), 0o600)
    return figures


def _worst_mistakes(screened: Screened, answers: Answers) -> dict[str, list[dict[str, Any]]]:
    wrong = [n for n in np.argsort(answers.score) if answers.graded[n]]
    missed = [n for n in wrong if answers.referable[n] and not answers.referred[n]]
    needless = [n for n in reversed(wrong) if answers.referred[n] and not answers.referable[n]]

    def described(n: int) -> dict[str, Any]:
        example = screened.examples[n]
        picture = screened.screener.task.prepare(example.file.read_bytes()).picture
        return {
            "name": example.file.name,
            "truth": answers.classes.names[example.label],
            "result": screened.results[n],
            "picture": _inline(cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes(), "jpeg"),
        }

    return {
        "Missed, lowest score first": [described(n) for n in missed[:_MISTAKES]],
        "Referred needlessly, highest score first": [described(n) for n in needless[:_MISTAKES]],
    }


def _predictions(screened: Screened) -> str:
    names, text = screened.screener.task.classes.names, io.StringIO()
    fields = ["status", "outcome", "label", "referable_score", "unfamiliarity", "reason"]
    table = csv.writer(text)
    table.writerow(["file", "patient", "truth", *fields, *(f"p_{name}" for name in names)])
    for example, result in zip(screened.examples, screened.results, strict=True):
        known = [_as_text(str(example.file)), _as_text(example.patient), names[example.label]]
        table.writerow(
            [*known, *(getattr(result, f) for f in fields), *map((result.probabilities or {}).get, names)]
        )
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _inline(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
