"""Retraining every site that was asked for, once or on a schedule."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from sqlalchemy.exc import SQLAlchemyError

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.invites import invited_sites
from cloud_trainer.hub.store import labelled
from cloud_trainer.retraining.heads import retrain
from cloud_trainer.retraining.job import Job, Outcome
from edge_agent.decision import CLASSES
from edge_agent.errors import DiascreenError
from edge_agent.locks import exclusive

log = logging.getLogger(__name__)

Group = tuple[str, ...]


def check_choice(hub: Hub, task: str | None, sites: Sequence[str]) -> None:
    if task is not None and task not in CLASSES:
        raise DiascreenError(f"There is no task {task!r}. Choose from: {', '.join(CLASSES)}.")
    if unknown := sorted(set(sites) - set(invited_sites(hub))):
        raise DiascreenError(f"Nothing has been invited to {unknown[0]!r}. Check its spelling.")


def one_round(
    hub: Hub,
    task: str | None,
    sites: Sequence[str],
    groups: Sequence[Group],
    job_for: Callable[[str, Group], Job],
) -> Iterator[Outcome]:
    """Each site and task with second reads, or only these `sites`. One site's failure stops no other."""
    grouped = [site for group in groups for site in group]
    check_choice(hub, task, [*sites, *grouped])
    if len(set(grouped)) < len(grouped):
        raise DiascreenError("A site can be in only one group, once.")
    group_of = {site: group for group in groups for site in group}
    with hub.database.reading() as connection:
        read = labelled.sites_and_tasks(connection)
    chosen = [
        (group_of.get(site, (site,)), its_task)
        for site, its_task in read
        if task in (None, its_task) and (not sites or site in (*sites, *grouped))
    ]
    with alone(hub, "heads"):
        for group, its_task in dict.fromkeys(chosen):
            reported = set()
            try:
                for outcome in retrain(job_for(its_task, group)):
                    reported.add(outcome.site)
                    yield outcome
            except Exception as error:  # whatever one site's reads provoke, the next site has its turn
                reason = _explained(error)
                yield from (Outcome(s, its_task, "failed", reason) for s in group if s not in reported)


def _explained(error: Exception) -> str:
    if isinstance(error, DiascreenError | OSError):
        return str(error)
    # Its own words might quote a patient's ID.
    log.error("Retraining failed at:\n%s", "".join(traceback.format_tb(error.__traceback__)))
    return f"An unexpected {type(error).__name__}. The log shows where."


def repeat(hours: float, work: Callable[[], Iterator[Outcome]]) -> Iterator[Outcome]:
    """A fault in the first round is the caller's to mend. A later one, such as an outage, may pass."""
    yield from work()
    while True:
        time.sleep(3600 * hours)
        try:
            yield from work()
        except (DiascreenError, OSError, SQLAlchemyError) as error:
            log.error("This round failed, and the next will try again: %s", error)


def alone(hub: Hub, part: str) -> AbstractContextManager[None]:
    refusal = "Another `cloud-trainer retrain` is at work in this home. Let it finish."
    return exclusive(hub.home / f"retraining-{part}.lock", 1, refusal)
