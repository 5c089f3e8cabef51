import numpy as np
import pytest
from sklearn.datasets import load_wine, make_blobs
from sklearn.neighbors import NearestCentroid
from sklearn.utils.estimator_checks import check_estimator

from cloud_trainer.heads import RBFNN
from cloud_trainer.infosets import BlockEscalation, GanInfoNet, HanmanClassifier, HeartPredictor
from cloud_trainer.infosets.divergence import published_gaps, working_gaps

BRIEFLY = {"population": 4, "iterations": 1}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "classifier",
    [
        HanmanClassifier(learn_beta=True, **BRIEFLY),
        HanmanClassifier(rule="published"),
        GanInfoNet(),
        GanInfoNet(rule="published", gamma="learn", **BRIEFLY),
        BlockEscalation(starts=(1,), folds=2),
        HeartPredictor(categories=(0,), **BRIEFLY),
        RBFNN(steps=3),
    ],
    ids=repr,
)
def test_every_classifier_passes_scikit_learns_checks(classifier):
    outcomes = check_estimator(classifier, on_fail=None)
    assert len(outcomes) > 40
    assert {each["check_name"]: each["exception"] for each in outcomes if each["status"] == "failed"} == {}


def test_the_gaps_match_values_worked_by_hand():
    # e^−0.5 − e^(−0.4 · 0.5 e^−0.5), and |e^−1 − e^(−1.5 e^−0.5)|.
    assert published_gaps(*np.array([0.5, 1, 0.4, 0.5])) == pytest.approx(-0.279232, abs=2e-6)
    assert working_gaps(1, 0.5, np.array([1, 1.5])) == pytest.approx([0, 0.034727], abs=2e-6)


def test_the_published_classifier_matches_values_worked_by_hand():
    fitted = HanmanClassifier(rule="published").fit([[0], [2], [4], [6], [8], [10]], list("aaabbb"))
    # The transforms of 0.6, 0.8 and 1 are 0.452, 0.359 and 0.624.
    assert fitted.supports_.ravel() == pytest.approx([0, 0.8])
    assert fitted.divergences([[8]])[0] == pytest.approx([0, 0.8 * (0.449329 - 0.698051)], abs=2e-6)
    fitted.beta_ = np.array([1, 2.0])
    assert fitted.divergences([[8]])[0, 1] == pytest.approx(0.64 * (0.449329 - 0.698051), abs=2e-6)


def test_the_working_classifier_matches_values_worked_by_hand():
    fitted = HanmanClassifier(random_state=0).fit([[0], [2], [8], [10]], list("aabb"))
    assert fitted.supports_.ravel() == pytest.approx([1.1, 1.9])
    # A sample at one support has no membership of the other, so its gain there is 1: the gap is 1 − e^−1.9.
    assert fitted.divergences([[1]])[0] == pytest.approx([0, 0.850431], abs=2e-6)
    fitted.beta_ = np.array([1, 2.0])
    assert fitted.divergences([[1]])[0, 1] == pytest.approx(1.9 * 0.850431, abs=2e-6)


def test_the_working_rule_classifies_what_the_published_one_cannot():
    wines, growers = load_wine(return_X_y=True)
    working, published = (
        HanmanClassifier(rule=rule, random_state=0)
        .fit(wines[::2], growers[::2])
        .score(wines[1::2], growers[1::2])
        for rule in ("working", "published")
    )
    assert working > 0.9 and published < 0.4


def test_learning_beta_moves_the_boundary_toward_the_rarer_class():
    points, labels = make_blobs([540, 60], centers=[[0] * 12, [0.4] * 12], random_state=0)
    plain, learnt = (
        HanmanClassifier(supports=1, learn_beta=learn, iterations=20, random_state=0)
        .fit(points[:300], labels[:300])
        .score(points[300:], labels[300:])
        for learn in (False, True)
    )
    assert learnt > plain + 0.02


@pytest.mark.parametrize(("telling", "blocks"), [(0, 1), (1, 2), (2, 3)])
def test_escalation_stops_at_the_first_block_that_is_enough(telling, blocks):
    rng = np.random.default_rng(0)
    labels, features = np.arange(120) % 2, rng.normal(size=(120, 6))
    features[:, 2 * telling : 2 * telling + 2] += 8 * labels[:, None]
    fitted = BlockEscalation(starts=(2, 4), random_state=0).fit(features, labels)
    assert fitted.blocks_ == blocks and fitted.classifier_.n_features_in_ == 2 * blocks
    assert fitted.score(features, labels) > 0.95


def test_escalation_is_not_fooled_by_a_block_that_only_knows_the_patient():
    patients = np.repeat(np.arange(12), 8)
    features = np.column_stack([np.eye(12)[patients], patients % 2])
    escalation = BlockEscalation(NearestCentroid(), starts=(12,), random_state=0)
    with pytest.warns(UserWarning, match="zero standard deviation"):
        assert escalation.fit(features, patients % 2).blocks_ == 1
        assert escalation.fit(features, patients % 2, groups=patients).blocks_ == 2


def test_the_published_gan_matches_values_worked_by_hand():
    stacks = np.array([[[0.5], [0.6]], [[0.9], [0.6]], [[1], [0]]])
    fitted = GanInfoNet(rule="published", gamma=1).fit(stacks, [0, 0, 1])
    assert fitted.supports_.ravel().tolist() == [0.5, 1]
    assert fitted.memberships_.ravel() == pytest.approx([0.866297, 1], abs=2e-6)
    # 0.5 (0.648464 − e^−0.648464), less (e^−1 − e^−0.367879).
    assert fitted.decision_function(stacks[2:]) == pytest.approx([0.062808 + 0.324321], abs=1e-5)


def test_a_learned_gamma_tells_apart_what_a_poor_one_confuses():
    # Eq. 33 sets these two memberships 0.2% apart at γ = 0.2, and 4% apart at γ = 1.
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    maps = np.where(labels, 0.5, 0.7)[:, None] + np.zeros((200, 4))
    stacks = np.stack([rng.uniform(0.9, 1, maps.shape), maps], axis=1)
    fixed, learnt = (
        GanInfoNet(kind="separate-gains", gamma=gamma, random_state=0).fit(stacks[:100], labels[:100])
        for gamma in (0.2, "learn")
    )
    assert fixed.gamma_ == 0.2 and learnt.gamma_ > 0.7
    assert learnt.score(stacks[100:], labels[100:]) > fixed.score(stacks[100:], labels[100:]) + 0.1


def test_the_heart_predictor_sees_how_common_a_code_is_and_how_odd_a_value():
    patients = np.array([[3, 0], [3, 1], [6, 2], [7, 1]])
    fitted = HeartPredictor(categories=(0,), **BRIEFLY).fit(patients, [0, 1, 0, 1])
    # A code of half the patients, and one never seen. The mean, and the lowest: the sigmoid of (1 − 1/e) e.
    expected = np.array([[0.663910, 0.5], [0, 0.847907]])
    assert fitted.information(np.array([[3.0, 1], [5, 0]])) == pytest.approx(expected, abs=2e-6)


def test_the_heart_predictor_feeds_its_first_output_back():
    fitted = HeartPredictor(**BRIEFLY).fit([[0], [1], [3]], [0, 1, 1])
    fitted.weights_ = np.array([0, 2, 1.0])
    assert fitted.decision_function([[1]]) == pytest.approx([2.462117], abs=2e-6)  # 1 + 2 sigmoid(1)


def test_the_heart_predictor_learns_its_weights():
    rng = np.random.default_rng(0)
    patients = np.column_stack([rng.random(200) < 0.3, rng.normal(size=200)])
    fitted = HeartPredictor(categories=(0,), iterations=30, random_state=0).fit(patients, patients[:, 0])
    assert fitted.score(patients, patients[:, 0]) == 1
