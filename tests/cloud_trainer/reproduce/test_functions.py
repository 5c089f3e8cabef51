import json
import math
from fractions import Fraction

import numpy as np
import pytest

from cloud_trainer.reproduce.functions.entrants import FIELD, VARIANTS
from cloud_trainer.reproduce.functions.findings import Score, score
from cloud_trainer.reproduce.functions.problems import FUNCTIONS, problem
from cloud_trainer.reproduce.functions.race import Course, race
from tests.commands import command, rows

BY_HAND = {  # at (1, 2, 0, −1)
    "Powell": 21**2 + 5 + 2**4 + 10 * 2**4,
    "Rosenbrock": 100 + (1600 + 1) + (100 + 1),
    "Dixon-Price": 2 * 7**2 + 3 * 2**2 + 4 * 2**2,
    "Schwefel 2.26": 4 * 418.9828872724338 - 2 * math.sin(2**0.5),
    "Rastrigin": 6,
    "Griewank": 6 / 4000 + 1 - math.cos(1) * math.cos(2**0.5) * math.cos(0.5),
    "Qing": 2**2 + 3**2 + 3**2,
    "Alpine 1": 2 * math.sin(1) + 2 * math.sin(2) + 0.2,
    "Ackley": 20 - 20 * math.exp(-0.2 * 1.5**0.5),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_a_function_gives_the_value_worked_by_hand(name):
    assert problem(name, 4)(np.array([[1.0, 2, 0, -1]])) == pytest.approx(BY_HAND[name])


@pytest.mark.parametrize("dimensions", [4, 100])
def test_perm_agrees_with_exact_arithmetic_even_where_a_float_would_overflow(dimensions):
    x = np.random.default_rng(0).integers(-dimensions, dimensions, dimensions).tolist()
    exact = sum(
        sum(round((j**i + Fraction(1, 2)) * (Fraction(each, j) ** i - 1), 9) for j, each in enumerate(x, 1))
        ** 2
        for i in range(1, dimensions + 1)
    )
    assert problem("log Perm", dimensions)(np.array([x], float)) == pytest.approx(
        math.log10(exact.numerator + exact.denominator) - math.log10(exact.denominator)
    )


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shift", [None, 3])
def test_the_minimum_is_zero_and_inside_the_box(name, shift):
    task = problem(name, 8, shift)
    low, high = task.bounds.T
    assert ((low <= task.minimum) & (task.minimum <= high)).all()
    assert task(task.minimum[None]) == pytest.approx(0, abs=1e-9)
    assert task(np.random.default_rng(0).uniform(low, high, (2000, 8))).min() > 0
    assert task.offset.all() == (shift is not None)


@pytest.mark.parametrize("entrant", FIELD | VARIANTS)
def test_every_entrant_spends_its_budget_inside_the_box_and_repeats_itself(entrant):
    course, task, points = Course(4, 6, 15), problem("Rastrigin", 4, 0), []
    optimiser = (FIELD | VARIANTS)[entrant]
    optimiser(lambda x: points.extend(x.copy()) or task(x), task.bounds, 6, 15, 0)
    assert course.evaluations <= len(points) < course.evaluations + 8  # CMA-ES finishes its generation
    assert np.abs(points).max() <= 5.12
    assert race(optimiser, task, course, 0).progress[-1] == task(np.array(points[: course.evaluations])).min()


def test_evaluations_past_the_budget_do_not_count():
    def cheat(f, *_):
        f(np.ones((6, 4)))
        f(np.zeros((1, 4)))

    assert race(cheat, problem("Rastrigin", 4), Course(4, 3, 1), 0).progress[-1] == pytest.approx(4)


def test_the_floor_of_precision_and_a_shared_local_minimum_are_ties():
    runs = np.arange(1.0, 9)
    pairs = [(runs * 1e-20, runs * 1e-10), (2 / 3 + runs * 1e-12, 2 / 3 + runs * 1e-6)]
    pairs += [(runs, runs + 10), (runs, runs + 0.1), (runs + 10, runs)]
    assert score(pairs) == Score(wins=2, clear_wins=1, losses=1, clear_losses=1)


def test_a_verdict_needs_wins_that_noise_cannot_explain():
    assert [Score(8, 6, 2, 0).wins_at_least(count) for count in (6, 8, 9)] == [
        "holds",
        "unclear",
        "does not hold",
    ]
    scores = (Score(6, 6, 4, 4), Score(7, 2, 3, 1), Score(5, 1, 5, 2))
    assert [each.better() for each in scores] == ["holds", "unclear", "does not hold"]


def test_the_quick_command_prints_json_alone_and_writes_only_its_report(tmp_path):
    printed = rows(command("cloud-trainer", "reproduce", "functions", "--quick", "--json", cwd=tmp_path))
    out = tmp_path / "claims" / "functions-quick"
    written = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {"report.md", "report.jsonl", "shifted.svg", "published.svg"}
    assert printed == [json.loads(line) for line in (out / "report.jsonl").read_text().splitlines()]
    shifted = [row for row in printed if row.get("table") == "Shifted"]
    assert len(shifted) == len(FUNCTIONS) * len(FIELD)
    assert all(len(row["runs"]) == 2 for row in shifted)
    assert any("CMA-ES" in row.get("claim", "") for row in printed)
