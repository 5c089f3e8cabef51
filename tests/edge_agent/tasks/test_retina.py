import cv2
import numpy as np
import pytest
import skimage.data

from edge_agent import Screener
from edge_agent.decision import RETINOPATHY
from edge_agent.tasks.retina import Retina
from tests.commands import needs_cloud


@pytest.fixture(scope="module")
def starter():
    return Screener()


def png(rgb):
    return cv2.imencode(".png", np.clip(rgb, 0, 255).astype(np.uint8)[..., ::-1])[1].tobytes()


def in_aperture(picture, fundus):
    return cv2.resize(picture, (512, 512)).reshape(512, 512, -1) * (fundus[..., :1] > 30) * np.ones(3)


FAULTS = {
    "black": (lambda eye: 0 * eye, "too dark"),
    "ruled paper": (
        lambda eye: 255 - (np.arange(512) % 40 == 0)[:, None] * [0, 90, 90] + 0 * eye,
        "not look like",
    ),
    "dark": (lambda eye: 0.1 * eye, "too dark"),
    "overexposed": (lambda eye: 5.0 * eye, "washed out"),
    "blurred": (lambda eye: cv2.GaussianBlur(eye, (0, 0), 6), "blurred"),
    "half": (lambda eye: eye * (np.arange(512) < 256)[:, None], "part of the retina"),
    "quarter": (lambda eye: eye[:256, :256], "part of the retina"),
    "tiny": (lambda eye: cv2.resize(eye, (150, 150)), "too small"),
    "face": (lambda eye: skimage.data.astronaut(), "not look like"),
    "cat": (lambda eye: skimage.data.chelsea(), "not look like"),
    "page": (lambda eye: in_aperture(skimage.data.page(), eye), "not look like"),
    "face in an aperture": (lambda eye: in_aperture(skimage.data.astronaut(), eye), "not look like"),
    "noise": (lambda eye: np.random.default_rng(0).integers(0, 255, eye.shape), "not look like"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_photo_that_cannot_be_graded_is_refused_with_advice(starter, fundus, fault):
    spoil, advice = FAULTS[fault]
    result = starter.screen(png(spoil(fundus)))
    assert (result.status, result.outcome, result.grade, result.referable) == (
        "ungradable",
        "retake",
        None,
        None,
    )
    assert advice in result.reason


def test_a_wide_photo_that_was_squashed_square_is_not_partial(fundus):
    squashed = cv2.resize(np.pad(fundus, [(0, 0), (140, 140), (0, 0)]), (512, 512))
    assert Retina({}, {}).prepare(png(squashed)).tensor.any()


@pytest.mark.parametrize(("margin", "status"), [(-0.1, "ok"), (0.1, "ungradable")])
def test_the_embedding_can_refuse_what_the_measures_pass(bundle_file, photo_files, margin, status):
    screener = Screener(bundle_file)
    features = np.frombuffer(screener.screen(photo_files[0]).features, "<f2").astype(float)
    check = {"likeness": [1.0] * len(features), "least_likeness": features.sum() + margin}
    assert Screener(screener.bundle.replace(check=check)).screen(photo_files[0]).status == status


SAME_EYE = {
    "black border": lambda eye: np.pad(eye, [(60, 90), (300, 200), (0, 0)]),
    "white frame": lambda eye: np.pad(eye, [(40, 40), (40, 40), (0, 0)], constant_values=255),
    "larger": lambda eye: cv2.resize(eye, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC),
    "caption": lambda eye: cv2.putText(eye.copy(), "OD 45", (4, 24), 0, 0.8, (255, 255, 255), 2),
    "mirrored": lambda eye: eye[:, ::-1],
}


@pytest.mark.parametrize("change", SAME_EYE)
def test_what_surrounds_the_eye_does_not_decide(starter, fundus, photo_files, change):
    for eye, referable in ((fundus, False), (cv2.imread(photo_files[3])[..., ::-1], True)):
        plain, changed = starter.screen(png(eye)), starter.screen(png(SAME_EYE[change](eye)))
        assert changed.referable == plain.referable == referable
        assert changed.referable_score == pytest.approx(plain.referable_score, abs=0.1)


def test_the_starter_meets_its_figures_on_real_photos(starter, data):
    needs_cloud()
    from cloud_trainer.data.labels import read_labels
    from cloud_trainer.training.evaluate import Screened, fair_test

    bundle = starter.bundle
    screened = Screened.by(
        bundle, fair_test(bundle, read_labels([data / "deepdrid" / "labels.csv"], RETINOPATHY))
    )
    figures = screened.evaluation
    assert figures.scans == 400 and figures.refused < 20
    assert figures.auc >= 0.94 and figures.kappa >= 0.78


def test_a_cameras_own_file_scores_like_its_small_copy(starter, data):
    for original in sorted((data / "idrid" / "camera").iterdir()):
        full, small = starter.screen(original), starter.screen(data / "idrid" / "images" / original.name)
        assert full.referable_score == pytest.approx(small.referable_score, abs=0.15)


@pytest.mark.parametrize("name", ["astronaut", "coffee", "moon"])
def test_the_embedding_refuses_what_only_has_a_retinas_shape_and_colours(starter, fundus, name):
    picture = in_aperture(getattr(skimage.data, name)(), fundus)
    disguised = png((0.4 * picture + 110) * (1, 0.55, 0.3) * (fundus[..., :1] > 30))
    starter.task.prepare(disguised)  # the image measures pass it
    assert "not look like a retina" in starter.screen(disguised).reason
