"""A trunk's starting weights: from Hugging Face, a safetensors file or a bundle. Never from a pickle."""

from collections import Counter
from pathlib import Path

import onnx
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from edge_agent.bundle import BACKBONE, Bundle
from edge_agent.errors import DiascreenError


def bundle_weights(bundle: Bundle) -> dict[str, Tensor]:
    """The exported graph keeps torch's names, so a bundle needs no second copy to go on training."""
    if BACKBONE not in bundle.parts:
        raise DiascreenError("That bundle has no backbone to start from.")
    stored = onnx.load_from_string(bundle.parts[BACKBONE]).graph.initializer
    return {t.name.removeprefix("trunk."): torch.tensor(onnx.numpy_helper.to_array(t)) for t in stored}


def published_weights(source: str) -> dict[str, Tensor]:
    """Read a `.safetensors` file, or fetch a Hugging Face model's."""
    try:
        saved = load_file(source if source.endswith(".safetensors") else _download(source))
    except (SafetensorError, OSError) as error:
        raise DiascreenError(f"The weights in {source} cannot be read: {error}") from error
    # DenseNet-121's last norm stands where a fourth transition's would.
    return {n.removeprefix("features.").replace("norm5", "transition4.norm"): t for n, t in saved.items()}


def _download(model: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "model.safetensors"))
    except Exception as error:  # its HTTP client's errors share no base class with its own
        raise DiascreenError(
            f"{model} could not be fetched from Hugging Face ({error}). "
            "Give --weights a .safetensors file, a bundle, or 'none'."
        ) from error


def load_weights(trunk: nn.Module, weights: dict[str, Tensor]) -> None:
    """Fill the trunk. After a block that is shorter than the saved one, it takes the leading channels."""
    for name, tensor in trunk.state_dict().items():
        if name.endswith("num_batches_tracked"):
            continue
        saved = weights.get(name)
        if saved is not None and name.startswith("transition"):
            saved = saved[tuple(map(slice, tensor.shape))]
        if saved is None or saved.shape != tensor.shape:
            raise DiascreenError(
                f"The starting weights do not fit this backbone at {name}. Use their backbone, with "
                "blocks no longer than theirs, or --weights none."
            )
        tensor.copy_(saved)


def blocks_of(weights: dict[str, Tensor]) -> list[int]:
    """The layers in each block of a saved DenseNet."""
    layers = Counter(name.split(".")[0] for name in weights if name.endswith(".conv2.weight"))
    return [layers[block] for block in sorted(layers) if block.startswith("denseblock")]
