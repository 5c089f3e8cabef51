"""Which model each site runs: publishing, canaries, approval and rollback. docs/releases.md has the rules."""

from cloud_trainer.hub.releases.history import Entry, Trial, history, live
from cloud_trainer.hub.releases.offers import bundle_of, current, is_released_to, pack, running
from cloud_trainer.hub.releases.rollback import fallback, rollback
from cloud_trainer.hub.releases.rollout import approve, decline, promote, publish, shortfall

__all__ = [
    "Entry",
    "Trial",
    "approve",
    "bundle_of",
    "current",
    "decline",
    "fallback",
    "history",
    "is_released_to",
    "live",
    "pack",
    "promote",
    "publish",
    "rollback",
    "running",
    "shortfall",
]
