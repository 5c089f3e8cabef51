"""Counting the tries against a model, in the audit log, so that each makes the next one's test stricter."""

import math
from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from cloud_trainer.hub.store import audit, tables
from cloud_trainer.retraining.job import Job
from cloud_trainer.retraining.reads import Reads
from cloud_trainer.retraining.rule import too_few

ACTOR = "retrain"

_FRESH_SHARE = 0.2


@dataclass(frozen=True)
class Try:
    job: Job
    action: str
    model: str
    number: int
    premature: str | None
    """Why it is not yet worth spending, if it is not."""

    @classmethod
    def next(cls, job: Job, action: str, model: str, judged: Reads) -> "Try":
        log = tables.audit.c
        query = sa.select(log.site, log.at).where(
            log.actor == ACTOR, log.action == action, log.site.in_(job.sites)
        )
        with job.hub.database.reading() as connection:
            earlier = connection.execute(
                query.where(log.detail.startswith(f"{model}: ", autoescape=True))
            ).all()
        last = {row.site: row.at for row in sorted(earlier, key=lambda row: row.at)}
        fresh = sum(row.site not in last or row.changed_at > last[row.site] for row in judged.rows)
        needed = math.ceil((len(judged.rows) - fresh) * _FRESH_SHARE / (1 - _FRESH_SHARE))
        stale = f"{fresh} reads are new or changed since the last try, and {needed} are needed."
        premature = too_few(judged.samples.patients, judged.samples.referable) or (
            stale if fresh < needed else None
        )
        number = 1 + max(Counter(row.site for row in earlier).values(), default=0)
        return cls(job, action, model, number, premature)

    def spend(self, reads: Reads, reason: str) -> None:
        with self.job.hub.database.appending() as connection:
            for site in self.job.sites:
                scan_ids = [row.scan_id for row in reads.rows if row.site == site]
                audit.note(connection, ACTOR, self.action, site, scan_ids, f"{self.model}: {reason}")
