"""The processes that `torchrun` starts. Without it, a team of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    def share(self, learner: nn.Module) -> nn.Module:
        """The learner, with its gradients averaged over the team. A batch may leave an output unused."""
        return DistributedDataParallel(learner, find_unused_parameters=True) if self.size > 1 else learner

    def mean(self, loss: torch.Tensor) -> float:
        total = loss.detach().clone()
        if self.size > 1:
            distributed.all_reduce(total)
        return total.item() / self.size


@contextmanager
def teamwork() -> Iterator[Team]:
    """Only the first process comes out of this, since what follows descent is work for one."""
    if not distributed.is_torchelastic_launched():
        yield Team()
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    team = Team(distributed.get_rank(), distributed.get_world_size())
    try:
        yield team
    finally:
        distributed.destroy_process_group()
    if team.rank:
        raise SystemExit(0)
