"""Progress bars, on stderr."""

from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")


def track(items: Iterable[T], description: str, total: int) -> Iterable[T]:
    console = Console(stderr=True)
    return progress.track(
        items, description, total, console=console, transient=True, disable=not console.is_terminal
    )
