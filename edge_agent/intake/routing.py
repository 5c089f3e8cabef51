"""Which task a file is for."""

from pathlib import PurePath

from edge_agent.scans.kinds import Kind
from edge_agent.scans.table import plain
from edge_agent.tasks import TASKS, task_for

USUAL_TASK = "retina"

_BY_FOLDER = {plain(task): task for task in TASKS}


def task_of_folder(name: str) -> str | None:
    return _BY_FOLDER.get(plain(name))


def route(kind: Kind, path: PurePath, root: PurePath) -> str:
    """The nearest subfolder that is named after a task, else the file's kind, else the root's own name."""
    folders = map(task_of_folder, reversed(path.relative_to(root).parent.parts))
    return next(filter(None, [*folders, task_for(kind), task_of_folder(root.name)]), USUAL_TASK)
