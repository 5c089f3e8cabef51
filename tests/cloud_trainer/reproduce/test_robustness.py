import numpy as np
import pytest
from torch import nn

from cloud_trainer.reproduce import reproduce
from cloud_trainer.reproduce.noise import NOISES, add_noise, psnr
from cloud_trainer.reproduce.report import Trial
from cloud_trainer.reproduce.robustness import MEASURES, Scores, first_layer_ssim
from edge_agent.errors import DiascreenError

STROKES = (np.random.default_rng(0).random((200, 1, 28, 28)) < 0.15).astype(np.float32)


def test_an_error_of_a_tenth_is_20_decibels():
    assert psnr(STROKES, STROKES + 0.1) == pytest.approx(20)


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("decibels", [6.4, 15])
def test_noise_has_the_ratio_asked_for(kind, decibels):
    noisy = add_noise(STROKES, kind, decibels, seed=3)
    assert psnr(STROKES, noisy) == pytest.approx(decibels, abs=0.2)
    assert noisy.dtype == np.float32
    assert (noisy.min() < 0) == (kind == "Gaussian")


def test_the_measures_match_values_worked_by_hand():
    network = nn.Sequential(nn.Flatten(), nn.Linear(1, 2, bias=False))
    network[1].weight.data[:, 0] = network[1].weight.new_tensor([-1, 1])
    pictures = np.array([-2, 0.5, -1, 1, 0.25], np.float32).reshape(5, 1, 1, 1)
    scores = Scores(np.array([0, 0, 0, 1, 1]), 2)
    scores.add("net", network, "clean", pictures, pictures)
    row = scores.under("", "clean").rows["net"]
    assert [row[measure][0] for measure in MEASURES[:5]] == pytest.approx([0.8, 5 / 6, 5 / 6, 0.8, 5 / 6])


def test_the_first_layers_likeness_falls_with_noise():
    network, clean = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten()), STROKES[:4]
    same, mild, harsh = (first_layer_ssim(network, clean, clean + s * STROKES[4:8]) for s in (0, 0.3, 2))
    assert pytest.approx(1) == same > mild > harsh


@pytest.mark.parametrize(("name", "plots"), [("digits", 2), ("fundus-noise", 2)])
def test_a_quick_run_scores_every_network_by_every_measure(tmp_path, name, plots):
    report = reproduce(name, Trial(tmp_path, quick=True))
    figures = [record for record in report.records() if record["kind"] == "figure"]
    assert {"cnn", "cnn-average", "iscnn-1", "iscnn-2", "iscnn-3"} <= {figure["row"] for figure in figures}
    assert all(-1 <= run <= 1 for figure in figures for run in figure["runs"])
    assert all(measure.lower() in report.markdown().lower() for measure in MEASURES)
    assert {claim.verdict for claim in report.claims} == {"unclear"}  # as one seed must leave them
    assert len(list(tmp_path.glob("*.svg"))) == plots


def test_without_mnist_it_says_where_to_get_it(tmp_path):
    with pytest.raises(DiascreenError, match="Get it from https://"):
        reproduce("digits", Trial(tmp_path))
