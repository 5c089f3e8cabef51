"""Handwritten characters: MNIST and EMNIST, as their authors publish them."""

import gzip
import math
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_agent.errors import DiascreenError

SIDE = 28

_MOST_BYTES = 1 << 28
_UNREADABLE = (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Characters:
    images: NDArray[np.uint8]
    labels: NDArray[np.uint8]

    def __post_init__(self) -> None:
        if self.labels.ndim != 1 or not len(self) or self.images.shape != (len(self), SIDE, SIDE):
            raise ValueError(f"it needs pictures of {SIDE}×{SIDE} pixels, and one label for each")

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> "Characters":
        return Characters(self.images[rows], self.labels[rows])

    def split(self) -> tuple["Characters", "Characters"]:
        """Four fifths to train on and a fifth to test on, each class alike. It is the same every time."""
        shuffled = np.random.default_rng(0).permutation(len(self))
        test = shuffled[np.argsort(self.labels[shuffled], kind="stable")][::5]
        return self[shuffled[~np.isin(shuffled, test)]], self[shuffled[np.isin(shuffled, test)]]


def read_mnist(folder: Path) -> tuple[Characters, Characters]:
    """The training and the test digits, from the four IDX files, gzipped or not."""
    try:
        return _read_pair(folder, "train"), _read_pair(folder, "t10k")
    except _UNREADABLE as error:
        raise DiascreenError(f"{folder} does not hold MNIST's four IDX files: {error}") from error


def read_emnist(source: Path) -> tuple[Characters, Characters]:
    """EMNIST Balanced, from NIST's `gzip.zip` or its files; or else an `.npz` of `images` and `labels`."""
    try:
        if source.suffix == ".npz":
            with np.load(source) as arrays:
                images, labels = (
                    arrays[name].astype(np.uint8, casting="safe") for name in ("images", "labels")
                )
            return Characters(images, labels).split()
        folder = zipfile.Path(source, "gzip/") if source.is_file() else source
        train, test = (_read_pair(folder, f"emnist-balanced-{part}") for part in ("train", "test"))
    except (*_UNREADABLE, TypeError) as error:
        raise DiascreenError(f"{source} does not hold EMNIST Balanced: {error}") from error
    # NIST stores each picture column by column.
    return Characters(train.images.swapaxes(1, 2), train.labels), Characters(
        test.images.swapaxes(1, 2), test.labels
    )


def _read_pair(folder: Path | zipfile.Path, part: str) -> Characters:
    return Characters(*(_read_idx(folder, f"{part}-{name}-ubyte") for name in ("images-idx3", "labels-idx1")))


def _read_idx(folder: Path | zipfile.Path, name: str) -> NDArray[np.uint8]:
    plain = (folder / name).is_file()
    with (folder / (name if plain else f"{name}.gz")).open("rb") as file:
        content = (file if plain else gzip.GzipFile(fileobj=file)).read(_MOST_BYTES)
    if len(content) < 8 or content[:3] != b"\0\0\x08":
        raise ValueError(f"{name} is not an IDX file of bytes")
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4).tolist()
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape))
    if len(values) != math.prod(shape):
        raise ValueError(f"{name} is cut short, or over {_MOST_BYTES >> 20} MB")
    return values.reshape(shape)
