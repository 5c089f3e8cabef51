import weakref

import numpy as np

from edge_agent.bundle import BACKBONE, BACKBONE_INT8, Bundle
from edge_agent.runtime.cpu import Cpu


def test_beside_int8_a_heatmap_leaves_no_fp32_session():
    bundle, proven = Bundle.open("ecg"), weakref.WeakSet()
    cpu = Cpu(bundle.replace({BACKBONE_INT8: bundle.parts[BACKBONE]}), proven.add, integers=True)
    assert cpu.run(np.zeros((1, *cpu.input_shape), np.float32), "feature_map").ndim == 4
    assert [graph.name for graph in proven] == ["onnxruntime-cpu-int8"]
