"""One agent a home."""

from contextlib import AbstractContextManager
from pathlib import Path

from edge_agent.errors import DiascreenError
from edge_agent.locks import exclusive

LOCK = "agent.lock"


def claim(home: Path, seconds: float = 1) -> AbstractContextManager[None]:
    """It waits a little, because `is_claimed` holds the lock for a moment."""
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    refusal = f"An agent already runs in {home}. Stop it, or give another --home."
    return exclusive(home / LOCK, seconds, refusal)


def is_claimed(home: Path) -> bool:
    if not (home / LOCK).exists():
        return False
    try:
        with claim(home, 0.1):
            return False
    except DiascreenError:
        return True
