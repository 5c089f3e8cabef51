"""EB-OLM's rivals. Each may spend `population` × (`iterations` + 1) evaluations."""

import logging

import numpy as np
from scipy import optimize

from cloud_trainer.ebolm.outlooks import Array
from cloud_trainer.reproduce.functions.race import Objective
from edge_agent.errors import DiascreenError

try:
    import cma
    from opytimizer.core import Environment
    from opytimizer.optimizers.single_objective.swarm import WOA
    from opytimizer.spaces import SearchSpace
except ModuleNotFoundError as missing:
    raise DiascreenError(f"{missing.name} is missing. Install diascreen[rivals].") from missing


def random_search(f: Objective, bounds: Array, population: int, iterations: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    for _ in range(iterations + 1):
        f(rng.uniform(bounds[:, 0], bounds[:, 1], (population, len(bounds))))


def differential_evolution(f: Objective, bounds: Array, population: int, iterations: int, seed: int) -> None:
    """SciPy's default strategy, with no early stop and no polishing, which would spend more evaluations."""
    rng = np.random.default_rng(seed)
    first = rng.uniform(bounds[:, 0], bounds[:, 1], (population, len(bounds)))
    optimize.differential_evolution(
        lambda x: f(x[None])[0], bounds, maxiter=iterations, tol=0, seed=rng, polish=False, init=first
    )


def cma_es(f: Objective, bounds: Array, population: int, iterations: int, seed: int) -> None:
    """With its own population size. When it stalls, it restarts at random with twice as many (IPOP)."""
    rng = np.random.default_rng(seed)
    low, high = bounds[0]
    options = {"bounds": [low, high], "verbose": -9, "seed": np.nan}  # NaN leaves the global generator alone
    options["randn"] = lambda *shape: rng.standard_normal(shape)
    left = population * (iterations + 1)
    while left > 0:
        search = cma.CMAEvolutionStrategy(rng.uniform(*bounds.T), (high - low) / 4, options)
        while left > 0 and not search.stop():
            points = search.ask()
            search.tell(points, f(np.array(points)).tolist())
            left -= len(points)
        options["popsize"] = 2 * search.popsize


def whale(f: Objective, bounds: Array, population: int, iterations: int, seed: int) -> None:
    """Opytimizer's steps, without its runner, which draws progress bars and evaluates one whale at a time."""
    np.random.seed(seed)  # it draws from NumPy's global generator
    logging.disable(logging.INFO)  # it logs to stdout, and to a file in the working folder
    try:
        space = SearchSpace(population, len(bounds), 1, *bounds.T, env=Environment("numpy", "float64"))
        whales = WOA()
    finally:
        logging.disable(logging.NOTSET)
    for iteration in range(iterations + 1):
        values = iter(f(np.array([agent.position[:, 0] for agent in space.agents])))
        whales.evaluate(space, lambda _, values=values: np.asarray(next(values)))
        if iteration < iterations:
            whales.update(space, iteration, iterations)
            space.clip_by_bound()
