"""ECG printouts: a trunk looks at the typical beats, and the head sees their measurements too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cloud_trainer.data.injuries import injure
from cloud_trainer.data.labels import Example
from cloud_trainer.data.splits import require_both_sides
from cloud_trainer.metrics import Array
from cloud_trainer.networks.backbone import Trunk, pool
from cloud_trainer.training.descent import descend, fast_precision
from cloud_trainer.training.embed import Projection, pooled
from cloud_trainer.training.recipe import NetworkRecipe
from cloud_trainer.training.start import starting_trunk
from cloud_trainer.training.tasks.run import Learnt, Run, open_all
from edge_agent.runtime.onnx import Floats
from edge_agent.tasks.ecg import Ecg, Preparation
from edge_agent.tasks.ecg.page import Layout
from edge_agent.tasks.ecg.trace import Trace
from edge_agent.tasks.ecg.waves import RHYTHM, chart, measure
from edge_agent.tasks.scale import Scale

Case = tuple[Example, Trace]

_SIMULATED_WEIGHT = 0.1
_INFARCT_WEIGHT = 2.0  # a missed infarct costs more than a needless alarm


class EcgRecipe(NetworkRecipe):
    task: str = "ecg"
    head: str = "dense-rbf"
    epochs: int = Field(default=0, ge=0)
    features: int = Field(default=32, ge=2, le=128)
    required_sensitivity: float = Field(default=0.95, gt=0, lt=1)
    simulated_infarcts: float = Field(default=0.4, ge=0, le=1)
    """For each real scan."""
    layout: Layout = Layout()

    @property
    def layers(self) -> list[int]:
        return self.blocks or ([6] if self.backbone == "densenet" else super().layers)


class _Learner(nn.Module):
    def __init__(self, trunk: Trunk, classes: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.scores = nn.Linear(2 * trunk.channels, classes)

    def forward(self, lessons: Sequence[tuple[Floats, int]]) -> Tensor:
        device = self.scores.weight.device
        charts = torch.from_numpy(np.stack([picture for picture, _ in lessons]))
        with fast_precision(device):
            cells = self.trunk(charts.to(device, memory_format=torch.channels_last))
        labels = torch.tensor([label for _, label in lessons], device=device)
        return cross_entropy(self.scores(pool(cells.float())), labels, label_smoothing=0.05)


def learn(run: Run, recipe: EcgRecipe) -> Learnt:
    task = Ecg({"layout": recipe.layout}, {})
    trunk = starting_trunk(recipe)
    fit, tuning, _ = (
        [(part[n], trace) for n, trace in open_all(part, lambda scan: task.prepare(scan).trace).items()]
        for part in (run.split.fit, run.split.tuning, run.split.test)
    )
    for purpose, cases in (("training", fit), ("tuning", tuning)):
        require_both_sides((example for example, _ in cases), run.classes, purpose)
    # A frozen trunk has seen nobody, so every patient can serve the head.
    real = fit if recipe.epochs else fit + tuning
    cases = real + simulate(run, real, recipe)
    if recipe.epochs:
        teach(run, trunk, cases, recipe)
    checked = tuning if recipe.epochs else []
    embedded = pooled(trunk, (chart(trace) for _, trace in cases + checked), len(cases + checked))
    return assemble(run, trunk, cases + checked, embedded, len(real), len(cases), recipe)


def simulate(run: Run, real: Sequence[Case], recipe: EcgRecipe) -> list[Case]:
    rng, infarct = np.random.default_rng(recipe.seed), run.classes.names.index("mi")
    chosen = rng.permutation(len(real))[: round(recipe.simulated_infarcts * len(real))]
    return [(replace(real[n][0], label=infarct), injure(real[n][1], rng)) for n in chosen]


def teach(run: Run, trunk: Trunk, cases: Sequence[Case], recipe: EcgRecipe) -> None:
    def lesson(index: int, rng: np.random.Generator, _: float) -> tuple[Floats, int]:
        example, trace = cases[index]
        beats = np.roll(trace.beats, rng.integers(-2, 3), axis=1) * rng.lognormal(
            0, 0.15, (len(trace.beats), 1)
        )
        strip = np.roll(trace.strip, rng.integers(len(trace.strip)))
        return chart(replace(trace, beats=beats, strip=strip)), example.label

    checkpoint = run.checkpoint(recipe, (example for example, _ in cases))
    descend(_Learner(trunk, len(run.classes.names)), lesson, len(cases), recipe, checkpoint)


def assemble(
    run: Run, trunk: Trunk, cases: Sequence[Case], embedded: Array, real: int, fitted: int, recipe: EcgRecipe
) -> Learnt:
    """The cases are the `real` ones, simulated ones up to `fitted`, then any that are only to be checked."""
    measured = np.array([measure(trace) for _, trace in cases])
    project, scale = Projection.fit(embedded[:real], recipe.features), Scale.of(measured[:real])
    # The few numbers on the rhythm count double, or those on the waves would drown them.
    spreads = [spread / (2 if n < RHYTHM else 1) for n, spread in enumerate(scale.spreads)]
    scale = Scale(centres=scale.centres, spreads=spreads)
    examples = [example for example, _ in cases]
    weights = np.where([run.classes.names[e.label] == "mi" for e in examples], _INFARCT_WEIGHT, 1.0)
    weights[real:fitted] = _SIMULATED_WEIGHT
    samples = run.samples(examples, np.hstack([project(embedded), scale(measured)]), weights)
    rows = np.arange(len(cases))
    return Learnt(
        Preparation(layout=recipe.layout, scale=scale).model_dump(),
        samples[rows[:fitted]],
        samples[rows[fitted:] if len(cases) > fitted else rows[:real]],
        backbone=project.after(trunk),
        inputs=[chart(trace) for _, trace in cases[:4]],
    )
