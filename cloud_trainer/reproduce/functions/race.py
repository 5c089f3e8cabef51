"""One run of one optimiser on one function, measured the same way for all."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cloud_trainer.ebolm.outlooks import Array
from cloud_trainer.reproduce.functions.problems import Problem

Objective = Callable[[Array], Array]
Optimiser = Callable[[Objective, Array, int, int, int], object]
"""Takes an objective of one point a row, the bounds, the population, the iterations and a seed."""

_MARKS = 50


@dataclass(frozen=True)
class Course:
    dimensions: int = 50
    population: int = 30
    iterations: int = 1000

    @property
    def evaluations(self) -> int:
        return self.population * (self.iterations + 1)

    @property
    def marks(self) -> Array:
        """The counts of evaluations at which progress is noted."""
        return np.linspace(self.population, self.evaluations, _MARKS).round()


@dataclass(frozen=True)
class Run:
    """The best value at each of the course's marks, and the CPU time, objective included."""

    progress: Array
    seconds: float


Results = dict[str, dict[str, list[Run]]]
"""By entrant, function and seed."""


def race(optimiser: Optimiser, problem: Problem, course: Course, seed: int) -> Run:
    """What counts is the best value that the objective gave within the budget."""
    seen: list[Array] = []

    def watched(points: Array) -> Array:
        seen.append(problem(points))
        return seen[-1].copy()

    start = time.process_time()
    optimiser(watched, problem.bounds, course.population, course.iterations, seed)
    seconds = time.process_time() - start
    best = np.fmin.accumulate(np.concatenate(seen))
    return Run(best[np.minimum(course.marks.astype(int), len(best)) - 1], seconds)
