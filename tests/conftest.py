import os
from pathlib import Path

import pytest

from cloud_trainer.demo.synthetic import paint, paint_clinic
from edge_agent.scans.photo import read_photo

ROOT = Path(__file__).parent.parent
TINY = {"size": 128, "blocks": [1, 1], "weights": "none", "epochs": 0, "cameras": 0, "features": 16}


@pytest.fixture(scope="session")
def data():
    """The real, public photos."""
    folder = Path(os.environ.get("DIASCREEN_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "deepdrid").is_dir():
        pytest.skip("DIASCREEN_DATA does not hold the public data sets")
    return folder


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    """The labels table of 40 synthetic patients."""
    return paint_clinic(tmp_path_factory.mktemp("clinic"), 40)


@pytest.fixture(scope="session")
def tiny_recipe():
    from cloud_trainer.training.recipe import Recipe

    return Recipe(**TINY)


@pytest.fixture(scope="session")
def bundle_file(clinic, tiny_recipe, tmp_path_factory):
    """A tiny bundle, really trained and evaluated."""
    from cloud_trainer.data.labels import read_labels
    from cloud_trainer.training.train import train
    from edge_agent.decision import RETINOPATHY

    file = tmp_path_factory.mktemp("model") / "tiny.bundle"
    train(read_labels([clinic], RETINOPATHY), tiny_recipe, file.with_suffix(".checkpoint")).bundle.write(file)
    return file


@pytest.fixture(scope="session")
def photo_files(tmp_path_factory):
    """Distinct, gradable JPEGs that `bundle_file` never saw. Their grades run 0, 1, 2, 3, 4, 0, ..."""
    folder = tmp_path_factory.mktemp("photos")
    for number in range(12):
        (folder / f"photo-{number:02}.jpg").write_bytes(paint(number % 5, 1000 + number))
    return sorted(folder.iterdir())


@pytest.fixture
def fundus():
    """A healthy eye's RGB pixels."""
    return read_photo(paint(0, 999), 512)[0].copy()
