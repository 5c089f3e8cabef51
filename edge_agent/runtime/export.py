"""A bundle as files for other software: each a name and its content."""

import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from edge_agent.bundle import BACKBONE, BACKBONE_INT8, HEAD, MANIFEST, Bundle
from edge_agent.runtime.model import Model, prove, self_test_of
from edge_agent.runtime.tensorrt.engines import PRECISIONS, Engines


def onnx_files(bundle: Bundle) -> Iterator[tuple[str, bytes]]:
    Model(bundle, "onnx-fp32")  # nothing leaves that fails the self-test
    names = (BACKBONE, BACKBONE_INT8, HEAD, MANIFEST)
    yield from ((name, bundle.parts[name]) for name in names if name in bundle.parts)


def tensorrt_files(bundle: Bundle) -> Iterator[tuple[str, bytes]]:
    """The engine comes last. In its place, a machine that cannot build one raises `NoTensorRT`."""
    from edge_agent.runtime.tensorrt.precision import derive

    yield from onnx_files(bundle)
    if BACKBONE not in bundle.parts:
        return
    for precision in PRECISIONS:
        yield f"backbone.{precision}.onnx", derive(bundle.parts[BACKBONE], precision)
    with tempfile.TemporaryDirectory() as cache:
        engines = Engines(bundle.parts[BACKBONE], Path(cache), partial(prove, self_test_of(bundle)))
        precision = engines.obtain().name.rpartition("-")[2]
        engine = engines.read(precision)
        assert engine is not None
        target = re.sub(r"[^\w.]+", "-", engines.target)
        yield f"backbone-{bundle.backbone_id}-{target}.{precision}.engine", engine
