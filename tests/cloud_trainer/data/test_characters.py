import gzip
import zipfile

import numpy as np
import pytest

from cloud_trainer.data.characters import read_emnist, read_mnist
from edge_agent.errors import DiascreenError

IMAGES = np.random.default_rng(0).integers(0, 256, (20, 28, 28), np.uint8)
LABELS = np.arange(20, dtype=np.uint8) % 2


def idx(values):
    return bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()


def files(train, test):
    return {
        f"{part}-{kind}-ubyte": idx(values[:count])
        for part, count in ((train, 20), (test, 5))
        for kind, values in (("images-idx3", IMAGES), ("labels-idx1", LABELS))
    }


@pytest.mark.parametrize(("ending", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_mnist_is_read_gzipped_or_not(tmp_path, ending, pack):
    for name, content in files("train", "t10k").items():
        (tmp_path / f"{name}{ending}").write_bytes(pack(content))
    train, test = read_mnist(tmp_path)
    assert np.array_equal(train.images, IMAGES) and np.array_equal(test.labels, LABELS[:5])


def test_emnist_is_read_from_its_zip_file_or_unpacked_and_stood_upright(tmp_path):
    with zipfile.ZipFile(tmp_path / "gzip.zip", "w") as archive:
        for name, content in files("emnist-balanced-train", "emnist-balanced-test").items():
            archive.writestr(f"gzip/{name}.gz", gzip.compress(content))
        archive.extractall(tmp_path)
    for source in ("gzip.zip", "gzip"):
        train, test = read_emnist(tmp_path / source)
        assert np.array_equal(train.images[3], IMAGES[3].T) and len(test) == 5


def test_a_set_with_no_split_keeps_a_fifth_of_each_class_apart(tmp_path):
    np.savez(tmp_path / "some.npz", images=IMAGES, labels=LABELS)
    train, test = read_emnist(tmp_path / "some.npz")
    assert np.bincount(test.labels).tolist() == [2, 2]
    assert len({image.tobytes() for image in [*train.images, *test.images]}) == len(train) + len(test) == 20


@pytest.mark.parametrize("content", [None, b"", b"<html>Not found</html>", idx(IMAGES)[:-1], idx(IMAGES[:3])])
def test_a_broken_download_is_refused(tmp_path, content):
    for name, each in (files("train", "t10k") | {"train-images-idx3-ubyte": content}).items():
        if each is not None:
            (tmp_path / name).write_bytes(each)
    with pytest.raises(DiascreenError, match="four IDX files"):
        read_mnist(tmp_path)


@pytest.mark.parametrize("name", ["gzip.zip", "some.npz"])
def test_another_file_is_not_taken_for_emnist(tmp_path, name):
    (tmp_path / name).write_text("<html>Forbidden</html>")
    with pytest.raises(DiascreenError, match="EMNIST"):
        read_emnist(tmp_path / name)
