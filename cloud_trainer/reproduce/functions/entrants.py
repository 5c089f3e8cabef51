"""Who takes part."""

from typing import Any

from cloud_trainer.ebolm import minimize
from cloud_trainer.reproduce.functions import rivals
from cloud_trainer.reproduce.functions.race import Optimiser

WORKING, DE, CMA, WHALE, RANDOM = "EB-OLM", "SciPy DE", "CMA-ES", "whale", "random"


def _ebolm(**options: Any) -> Optimiser:
    return lambda *course: minimize(*course, vectorized=True, **options)


PUBLISHED = {"Eq. 17": _ebolm(rule="eq17"), "Eq. 18": _ebolm(rule="eq18")}
FIELD: dict[str, Optimiser] = {
    WORKING: _ebolm(),
    DE: rivals.differential_evolution,
    CMA: rivals.cma_es,
    WHALE: rivals.whale,
    RANDOM: rivals.random_search,
    **PUBLISHED,
}
# These run on the shifted functions alone, where a pull toward the origin cannot flatter them.
VARIANTS = {
    "no EDO": _ebolm(outlooks=["ero", "eso"]),
    "no ERO": _ebolm(outlooks=["edo", "eso"]),
    "no ESO": _ebolm(outlooks=["edo", "ero"]),
    "sequential": _ebolm(sequential=True),
    "Eq. 17, sequential": _ebolm(rule="eq17", sequential=True),
}
