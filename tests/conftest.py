import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from cloud_trainer.demo.synthetic import paint, paint_clinic
from edge_agent.bundle.archive import starters
from edge_agent.scans.photo import read_photo
from tests.commands import PLAIN, command, needs_cloud, system_program

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as `cloud-trainer` does

ROOT = Path(__file__).parent.parent
TINY = {"size": 128, "blocks": [1, 1], "weights": "none", "epochs": 0, "cameras": 0, "features": 16}


def pytest_configure(config):
    if config.getoption("numprocesses"):  # the workers inherit this, and each has one core
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """`once(name, fill)` is a folder that `fill` filled, once for all workers. No test may change it."""
    base = tmp_path_factory.getbasetemp()

    def filled(name, fill):
        folder = (base if worker_id == "master" else base.parent) / name
        with FileLock(folder.with_suffix(".lock"), timeout=600):
            if not (done := folder.with_suffix(".done")).exists():
                shutil.rmtree(folder, ignore_errors=True)  # what a worker that failed has left
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return filled


@pytest.fixture(scope="session")
def data():
    """The real, public photos."""
    folder = Path(os.environ.get("DIASCREEN_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "deepdrid").is_dir():
        pytest.skip("DIASCREEN_DATA does not hold the public data sets")
    return folder


@pytest.fixture(scope="session")
def clinic(once):
    """The labels table of 40 synthetic patients."""
    return once("clinic", lambda folder: paint_clinic(folder, 40)) / "labels.csv"


@pytest.fixture(scope="session")
def tiny_recipe():
    needs_cloud()
    from cloud_trainer.training.recipe import Recipe

    return Recipe(**TINY)


@pytest.fixture(scope="session")
def bundle_file(request, once):
    """A tiny bundle, really trained and evaluated. The plain install cannot train, and takes the starter."""

    def make(folder):
        file = folder / "tiny.bundle"
        if PLAIN:
            shutil.copyfile(starters()["retina"], file)
            return

        from cloud_trainer.data.labels import read_labels
        from cloud_trainer.training.train import train
        from edge_agent.decision import RETINOPATHY

        clinic, recipe = map(request.getfixturevalue, ("clinic", "tiny_recipe"))
        train(read_labels([clinic], RETINOPATHY), recipe, folder / "checkpoint").bundle.write(file)

    return once("model", make) / "tiny.bundle"


@pytest.fixture(scope="session")
def photo_files(tmp_path_factory):
    """Distinct, gradable JPEGs that `bundle_file` never saw. Their grades run 0, 1, 2, 3, 4, 0, ..."""
    folder = tmp_path_factory.mktemp("photos")
    for number in range(12):
        (folder / f"photo-{number:02}.jpg").write_bytes(paint(number % 5, 1000 + number))
    return sorted(folder.iterdir())


@pytest.fixture(scope="session")
def mri(once):
    """A folder of labelled phantoms, and in it `mri.bundle`, which was trained on them."""
    return once("mri", _train_on_phantoms)


def _train_on_phantoms(folder):
    from tests import hearts

    lines = ["patient,label,ed,es,ed_mask,es_mask"]
    for number, label in enumerate([*hearts.HEARTS] * 4):
        images, masks = hearts.phantom(label, number)
        files = hearts.write_pair(folder, number, images) + hearts.write_pair(folder, f"mask{number}", masks)
        lines.append(",".join([str(number), label, *(file.name for file in files)]))
    (folder / "labels.csv").write_text("\n".join(lines))
    (folder / "recipe.toml").write_text(
        "blocks = [1, 1]\nsize = 48\npixel_mm = 3.5\nepochs = 8\nlearning_rate = 0.01"
    )
    flags = ["--task", "cardiac-mri", "--recipe", folder / "recipe.toml", "--out", folder / "mri.bundle"]
    command("cloud-trainer", "train", folder / "labels.csv", *flags)


@pytest.fixture
def fundus():
    """A healthy eye's RGB pixels."""
    return read_photo(paint(0, 999), 512)[0].copy()


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = system_program("chromium")
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(system_program("chromedriver"))) as browser:
        browser.set_window_size(1280, 900)
        yield browser
