import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score, roc_curve

from cloud_trainer import metrics
from cloud_trainer.heads import BASES, Head, Samples
from cloud_trainer.heads.graph import from_onnx, to_onnx
from cloud_trainer.heads.predictor import Predictor
from cloud_trainer.heads.rbf import RadialBasis
from cloud_trainer.heads.tuning import tune
from edge_agent.decision import RETINOPATHY
from edge_agent.runtime.onnx import OnnxGraph


def samples_of(features, labels):
    patients = (np.arange(len(labels)) // 2).astype(str)
    return Samples(RETINOPATHY, features, labels, patients, np.ones(len(labels)))


def clinic(count, seed, new_camera=False):
    """Disease lies along feature 0. A new camera hides it behind a glare that feature 1 measures."""
    rng = np.random.default_rng(seed)
    labels, features = rng.choice(5, count, p=[0.4, 0.15, 0.2, 0.15, 0.1]), rng.normal(size=(count, 8))
    features[:, 0] += 1.5 * labels
    if new_camera:
        features[:, 0] += 2 * features[:, 1] - 2
    return samples_of(features, labels)


def auc(head, samples):
    return roc_auc_score(samples.referable, RETINOPATHY.score(head.probabilities(samples.features)))


def rates(head, threshold, samples):
    referred = RETINOPATHY.score(head.probabilities(samples.features)) >= threshold
    return metrics.rates(referred, samples.referable, samples.weights)


@pytest.mark.parametrize("kind", BASES)
def test_a_tuned_head_is_the_same_in_onnx_and_back(kind):
    head, _ = tune(Head.fit(kind, clinic(400, 0), 0), clinic(100, 1, new_camera=True), 0.9, 0)
    features = clinic(50, 2).features
    expected = head.probabilities(features)
    got = OnnxGraph(to_onnx(head)).run(features.astype(np.float32), "probabilities")
    np.testing.assert_allclose(got, expected, atol=1e-4)
    np.testing.assert_allclose(got.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(
        from_onnx(to_onnx(head), RETINOPATHY).probabilities(features), expected, atol=1e-4
    )


@pytest.mark.parametrize("kind", BASES)
def test_a_class_that_training_never_saw_gets_no_probability(kind):
    samples = clinic(300, 0)
    head = Head.fit(kind, samples[np.isin(samples.labels, [0, 3])], 0)
    assert head.probabilities(samples.features)[:, [1, 2, 4]].max() < 1e-6
    assert auc(head, samples) > 0.9


def test_the_rbf_layer_starts_from_the_class_means():
    start = RadialBasis.from_class_means(np.array([[0.0], [2], [10], [12]]), np.array([0, 0, 1, 1]))
    assert start.centres.tolist() == [[1], [11]]
    assert start.activate(np.array([[1.0]]))[0] == pytest.approx([1, np.exp(-100 / 400)])


def test_the_predictor_layer_matches_values_worked_by_hand():
    samples = samples_of(np.array([[0.0, 0], [1, 0], [1, 0], [2, 1]]), np.array([0, 0, 2, 2]))
    hidden = Predictor.fit(samples, np.random.default_rng(0)).activate(samples.features[[0, 3]])
    # Eq. 42 less a half, with its sign: the sigmoids of (1 − 1/e) e and of 1 − 1/e.
    assert hidden[:, 0] == pytest.approx([-0.347907, 0.152970], abs=1e-5)
    # Eq. 39 of a quarter is 0.316323, and of three quarters 0.914374. Their mean over the rows is 0.764861.
    assert hidden[:, 1] == pytest.approx([0.149513, -0.448538], abs=1e-5)


def test_growing_first_adds_the_neuron_that_explains_the_error():
    features, layer = (
        np.linspace(-5, 5, 200)[:, None],
        RadialBasis(np.array([[0.0], [-2], [2], [4]]), np.ones(4)),
    )
    targets = layer.activate(features) @ np.array([[2.0], [0], [3], [0]])
    grown = layer[[0]].grow(layer[[1, 2, 3]], features, targets, np.arange(200) % 5 == 0)
    assert grown.centres[:2].ravel().tolist() == [0, 2]


def test_growing_learns_what_class_means_cannot():
    features = np.random.default_rng(0).normal(size=(1200, 2))
    samples = samples_of(features, 2 * (features[:, 0] * features[:, 1] > 0))
    training, test = samples[np.arange(800)], samples[np.arange(800, 1200)]
    head = Head.fit("rbf", training, 0)
    assert len(head.basis.widths) > 2
    assert auc(head, test) > 0.95 > 0.6 > auc(Head.fit("linear", training, 0), test)


def test_pruning_drops_the_neuron_that_the_output_does_not_feel():
    features = np.linspace(-3, 3, 200)[:, None]
    layer = RadialBasis(np.array([[-2.0], [0], [2], [1]]), np.ones(4))
    targets = layer.activate(features) @ np.array([[1.0], [-1], [0], [1]])
    assert layer.prune(features, targets, keep=1).centres.ravel().tolist() == [-2, 0, 1]


def test_the_sensitivity_measure_agrees_with_monte_carlo():
    rng = np.random.default_rng(0)
    layer, features = (
        RadialBasis(rng.normal(size=(3, 4)), np.array([1.5, 2, 3])),
        rng.normal(size=(40_000, 4)),
    )
    change = layer.activate(features + rng.normal(0, 1e-3, features.shape)) - layer.activate(features)
    measured = ((2 * change / 1e-3) ** 2).mean(axis=0)
    np.testing.assert_allclose(layer.sensitivities(features, np.full((3, 1), 2.0)), measured, rtol=0.05)


def test_tuning_wins_back_a_new_cameras_patients():
    head, others = Head.fit("rbf", clinic(800, 0), 0), clinic(4000, 2, new_camera=True)
    tuned, decision = tune(head, clinic(300, 1, new_camera=True), 0.9, 0)
    assert rates(head, 0.5, others)[0] < 0.7
    sensitivity, specificity = rates(tuned, decision.threshold, others)
    assert sensitivity > 0.88 and specificity > 0.75
    assert auc(tuned, others) > auc(head, others) + 0.05


def test_tuning_does_no_harm_where_there_is_nothing_to_gain():
    head, others = Head.fit("rbf", clinic(800, 0), 0), clinic(4000, 2)
    assert auc(tune(head, clinic(120, 1), 0.9, 0)[0], others) > auc(head, others) - 0.005


def test_a_higher_required_sensitivity_is_met():
    head, decision = tune(Head.fit("rbf", clinic(800, 0), 0), clinic(600, 1), 0.98, 0)
    assert rates(head, decision.threshold, clinic(4000, 2))[0] >= 0.975


def test_folds_keep_a_patient_together():
    folds = clinic(100, 0).folds(5, np.random.default_rng(0))
    assert (folds[::2] == folds[1::2]).all() and np.bincount(folds).tolist() == [20] * 5


@pytest.mark.parametrize("ordinal", [True, False])
def test_figures_agree_with_scikit_learn(ordinal):
    samples, rng = clinic(200, 0), np.random.default_rng(0)
    weight, score = rng.uniform(1, 5, 200), samples.features[:, 0].round(1)
    decided = np.clip(score / 1.5, 0, 4).round().astype(int)
    expected = cohen_kappa_score(
        samples.labels, decided, weights="quadratic" if ordinal else None, sample_weight=weight
    )
    assert metrics.kappa(samples.labels, decided, weight, ordinal) == pytest.approx(expected)
    false, true, _ = roc_curve(samples.referable, score, sample_weight=weight, drop_intermediate=False)
    assert metrics.specificity_at(0.9, score, samples.referable, weight) == pytest.approx(
        1 - false[true >= 0.9][0]
    )
