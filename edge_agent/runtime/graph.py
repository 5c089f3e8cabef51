"""The shape that every runtime has."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Graph(Protocol):
    """A loaded graph with one input. Several threads may run it at once."""

    @property
    def name(self) -> str:
        """The runtime, the device and the precision."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one item of a batch."""

    def run(self, batch: Floats, output: str) -> Floats: ...
