"""A training run's state after an epoch, in safetensors."""

from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import nn
from torch.optim import Optimizer

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically

_FORMAT = "1"


@dataclass(frozen=True)
class Checkpoint:
    file: Path
    run: str
    """A hash of the recipe and the data: a run resumes only as itself."""

    def epochs_done(self) -> int:
        if not self.file.exists():
            return 0
        try:
            with safe_open(self.file, "pt") as saved:
                about = saved.metadata() or {}
        except SafetensorError as error:
            raise DiascreenError(f"{self.file} is damaged ({error}). Delete it to start again.") from error
        if (about.get("format"), about.get("run")) != (_FORMAT, self.run):
            raise DiascreenError(
                f"{self.file} is from a run with other settings or data. Use those, or delete it."
            )
        return int(about["epochs"])

    def save(self, epochs: int, model: nn.Module, optimiser: Optimizer) -> None:
        tensors = dict(model.state_dict())
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{parameter}/{name}": value for name, value in state.items()}
        about = {"format": _FORMAT, "run": self.run, "epochs": str(epochs)}
        write_atomically(self.file, save({name: t.cpu().contiguous() for name, t in tensors.items()}, about))

    def restore(self, model: nn.Module, optimiser: Optimizer) -> None:
        tensors, state = load_file(self.file), optimiser.state_dict()
        for key in [key for key in tensors if key.startswith("optimiser/")]:
            _, parameter, name = key.split("/")
            state["state"].setdefault(int(parameter), {})[name] = tensors.pop(key)
        model.load_state_dict(tensors)
        optimiser.load_state_dict(state)
