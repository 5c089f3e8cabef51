import numpy as np
import pytest
from scipy.stats import binomtest

from cloud_trainer.retraining.rule import judge
from cloud_trainer.training.answers import Answers
from edge_agent.decision import CORONARY_DISEASE

TRUTH = np.repeat([1, 0], 100)


def answers(found, cleared, scans_a_patient=1):
    """Of 100 scans of each kind, the first `found` and the first `cleared` are right."""
    decided = np.concatenate([np.arange(100) < found, np.arange(100) >= cleared]).astype(int)
    patients = (np.arange(200) // scans_a_patient).astype(str)
    return Answers(CORONARY_DISEASE, 0.9, patients, TRUTH, decided, (decided + TRUTH) / 2)


@pytest.mark.parametrize(
    ("current", "challenger", "wins", "why"),
    [
        ((60, 95), (92, 80), True, "better sensitivity"),
        ((99, 40), (93, 75), True, "better specificity"),
        ((93, 40), (82, 99), False, "may lose"),
        ((80, 95), (99, 30), False, "gives up more"),
        ((95, 80), (100, 70), False, "gives up more"),
        ((85, 80), (89, 80), False, "luck"),
        ((92, 80), (92, 80), False, "gives up more"),
    ],
)
def test_the_rule(current, challenger, wins, why):
    verdict = judge(answers(*current), answers(*challenger), np.ones(200), 1)
    assert verdict.wins == wins and why in verdict.reason


def test_the_paired_test_is_the_exact_one_and_counts_patients_not_scans():
    alone = judge(answers(80, 80), answers(88, 80), np.ones(200), 1)
    by_four = judge(answers(80, 80, 4), answers(88, 80, 4), np.ones(200), 1)
    assert alone.p_value == pytest.approx(binomtest(8, 8, alternative="greater").pvalue, abs=0.002)
    assert by_four.p_value == pytest.approx(0.25, abs=0.02)
    assert alone.wins and not by_four.wins
    assert not judge(answers(80, 80), answers(88, 80), np.ones(200), 5).wins


def test_one_heavy_read_is_no_proof():
    weights = np.where(np.arange(200) == 85, 50.0, 1)
    assert not judge(answers(85, 80), answers(86, 80), weights, 1).wins
