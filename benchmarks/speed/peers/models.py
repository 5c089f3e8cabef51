"""What the peers serve: a photo's bytes to the network's output. This runs in the peers' own environments."""

import io
import json
import os
import site

import numpy as np
from PIL import Image

SETTINGS = "PEER_SETTINGS"


def given():
    return json.loads(os.environ[SETTINGS])


def load(kind, graph, size, threads, packages=(), **_):
    """`kind` is pillow, draft (Pillow's reduced decoding), handed (our preparation) or torch."""
    for folder in packages:  # after the peer's own, which prevail
        site.addsitedir(folder)
    prepare = _ours(size) if kind == "handed" else lambda content: _pillow(content, size, kind == "draft")
    network = _densenet_121(threads) if kind == "torch" else _onnx(graph, threads)
    return lambda content: network(prepare(content)[None])[0].tolist()


def _pillow(content, size, draft):
    image = Image.open(io.BytesIO(content))
    if draft:
        image.draft("RGB", (size, size))
    small = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR).convert("RGB"))
    return (small.transpose(2, 0, 1).astype(np.float32, order="C") - 115) / 58


def _ours(size):
    import cv2

    from edge_agent.tasks.retina.field import Preparation, normalise, read_field

    cv2.setNumThreads(1)
    preparation = Preparation(size=size)

    def prepare(content):
        field = read_field(content, size)
        return normalise(field.pixels, field.mask, preparation)

    return prepare


def _onnx(graph, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda batch: session.run(["features"], {name: batch})[0]


def _densenet_121(threads):
    """As published, with random weights, which take as long as any."""
    import torch
    from torch import nn

    def unit(inputs, outputs, side):
        convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
        return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), convolution)

    class Dense(nn.Sequential):
        def forward(self, maps):
            return torch.cat([maps, super().forward(maps)], 1)

    torch.set_num_threads(threads)
    width = 64
    layers = [
        nn.Conv2d(3, width, 7, 2, 3, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
    ]
    for number, depth in enumerate((6, 12, 24, 16)):
        if number:
            layers += [unit(width, width // 2, 1), nn.AvgPool2d(2)]
            width //= 2
        layers += [Dense(unit(width + 32 * layer, 128, 1), unit(128, 32, 3)) for layer in range(depth)]
        width += 32 * depth
    layers += [nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 5)]
    network = nn.Sequential(*layers).eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def run(batch):
        return network(torch.from_numpy(batch).contiguous(memory_format=torch.channels_last))

    return run
