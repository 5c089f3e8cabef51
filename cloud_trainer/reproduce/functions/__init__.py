"""EB-OLM against its rivals on the paper's ten functions, as published and shifted."""

from collections.abc import Mapping
from itertools import product

from cloud_trainer.progress import track
from cloud_trainer.reproduce.functions.entrants import FIELD, VARIANTS
from cloud_trainer.reproduce.functions.findings import findings
from cloud_trainer.reproduce.functions.problems import FUNCTIONS, problem
from cloud_trainer.reproduce.functions.race import Course, Optimiser, Results, race
from cloud_trainer.reproduce.report import Report, Trial


def run(trial: Trial) -> Report:
    course, seeds = Course(4, 6, 5) if trial.quick else Course(), trial.seeded(24)
    published = compete(FIELD, course, seeds, shifted=False)
    return findings(course, published, compete(FIELD | VARIANTS, course, seeds, shifted=True))


def compete(entrants: Mapping[str, Optimiser], course: Course, seeds: range, shifted: bool) -> Results:
    """Every entrant on every function. Each seed has a shift of its own, which all the entrants meet."""
    results: Results = {entrant: {name: [] for name in FUNCTIONS} for entrant in entrants}
    heats = list(product(seeds, FUNCTIONS, entrants))
    for seed, name, entrant in track(heats, "Shifted" if shifted else "As published", len(heats)):
        task = problem(name, course.dimensions, seed if shifted else None)
        results[entrant][name].append(race(entrants[entrant], task, course, seed))
    return results
