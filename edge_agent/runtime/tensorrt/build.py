"""`python -m edge_agent.runtime.tensorrt.build GRAPH PRECISION ENGINE`, which `engines` runs."""

import sys
from pathlib import Path

import tensorrt as trt

from edge_agent.runtime.tensorrt.precision import derive

_WORKSPACE_BYTES = 2**30  # the default is all the GPU's memory, which a Jetson shares with the agent


def build(graph: bytes) -> bytes:
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        sys.exit("; ".join(str(parser.get_error(number)) for number in range(parser.num_errors)))
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    config.clear_flag(trt.BuilderFlag.TF32)  # it would round the FP32 layers' products to 10 bits
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        sys.exit("The builder gave no engine.")
    return bytes(engine)


if __name__ == "__main__":
    source, precision, target = sys.argv[1:]
    Path(target).write_bytes(build(derive(Path(source).read_bytes(), precision)))
