"""What differs from one kind of scan to another."""

from edge_agent.errors import DiascreenError
from edge_agent.tasks.retina import Retina
from edge_agent.tasks.task import Prepared, Task

__all__ = ["TASKS", "Prepared", "Task", "task_named"]

TASKS: dict[str, type[Task]] = {"retina": Retina}


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise DiascreenError(f"There is no task {name!r}. This version has: {', '.join(TASKS)}.")
    return TASKS[name]
