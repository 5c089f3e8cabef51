"""What a retraining is asked to do, and what came of it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from cloud_trainer.hub import releases
from cloud_trainer.hub.home import Hub
from edge_agent.bundle import Bundle
from edge_agent.errors import DiascreenError


@dataclass(frozen=True)
class Outcome:
    site: str
    task: str
    outcome: Literal["released", "held", "rolled-back", "unchanged", "failed"]
    reason: str
    release: int | None = None
    record: dict[str, Any] = field(default_factory=dict)
    """The data, and after a comparison its figures."""


@dataclass(frozen=True)
class Job:
    hub: Hub
    task: str
    sites: tuple[str, ...]
    """One, or several with one kind of camera."""
    seed: int = 0
    canary: float = 0.2
    since: datetime | None = None
    """Leave out scans that came before this, as from a camera that has gone."""
    one_per_patient: bool = False
    """Take each scan with no patient ID for a patient of its own."""

    def unchanged(self, reason: str, **record: Any) -> list[Outcome]:
        return [Outcome(site, self.task, "unchanged", reason, None, record) for site in self.sites]


def by_model(job: Job) -> list[tuple[Job, Bundle]]:
    """The job's sites, parted by the model that they run."""
    alike: dict[str, tuple[list[str], Bundle]] = {}
    for site in job.sites:
        if not (bundle := releases.running(job.hub, job.task, site)):
            raise DiascreenError(f"No {job.task} model has been released to {site}.")
        alike.setdefault(bundle.id, ([], bundle))[0].append(site)
    return [(replace(job, sites=tuple(sites)), bundle) for sites, bundle in alike.values()]
