"""The second reads of some sites, as samples under one backbone."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Any

import numpy as np
import sqlalchemy as sa

from cloud_trainer.heads import Samples
from cloud_trainer.hub.estimates import weigh
from cloud_trainer.hub.store import labelled
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.embeddings import features_under
from cloud_trainer.hub.store.tables import audit, results
from cloud_trainer.metrics import Flags
from cloud_trainer.retraining.job import Job
from edge_agent.bundle import Bundle, digest
from edge_agent.decision import CLASSES

HEAD_READS, BACKBONE_READS = "head_reads_until", "backbone_reads_until"
"""In a manifest's `training`: for each site, the time of the last read that the part could learn from."""


@dataclass(frozen=True)
class Reads:
    rows: labelled.Rows
    samples: Samples
    drawn: Flags
    """Whether the read is part of a fair sample. Only those judge a model."""
    until: datetime | None
    left_out: Counter[str]
    first_reads: Callable[[str], dict[str, datetime]]
    """For any site, when each patient was first read. A head may have been tuned on a group of sites."""

    def __getitem__(self, chosen: Flags) -> "Reads":
        rows = [row for row, kept in zip(self.rows, chosen, strict=True) if kept]
        return replace(self, rows=rows, samples=self.samples[chosen], drawn=self.drawn[chosen])

    def new_to(self, *bundles: Bundle) -> Flags:
        """The fair sample's reads of patients that none of these heads was tuned on."""
        known = [
            patient
            for bundle in bundles
            for site in bundle.manifest.training.get(HEAD_READS, {})
            for patient, at in self.first_reads(site).items()
            if _could_learn(bundle, HEAD_READS, site, at)
        ]
        return self.drawn & ~np.isin(self.samples.patients, np.array(known, np.str_))

    def remarks(self) -> str:
        """What became of the other reads, as a sentence to append."""
        counts = self.left_out + Counter({"not picked for review": int((~self.drawn).sum())})
        listed = ", ".join(f"{count} ({why})" for why, count in counts.items())
        return f" Not counted: {listed}." if counts else ""

    def summary(self) -> dict[str, Any]:
        """For a release's record. It names no patient."""
        samples = self.samples
        used = zip([row.scan_id for row in self.rows], samples.labels.tolist(), strict=True)
        return {
            "sites": sorted({row.site for row in self.rows}),
            "until": self.until and self.until.isoformat(),
            "reads": len(self.rows),
            "patients": len(set(samples.patients)),
            "referable_patients": len(set(samples.patients[samples.referable])),
            "left_out": dict(self.left_out),
            "digest": digest(ascii(sorted(used)).encode()),
        }


def gather(job: Job, bundle: Bundle, *, for_head: bool = True) -> Reads:
    """An ID that two of the sites share is taken for one patient, which can only make a split safer."""
    manifest, sites = bundle.manifest, job.sites
    classes, width = CLASSES[manifest.task], len(manifest.feature_spread)
    conditions = results.c.site.in_(sites), results.c.task == manifest.task
    with job.hub.database.snapshot() as connection:
        rows = labelled.read_scans(
            connection,
            *conditions,
            features=features_under(bundle.backbone_id),
            first_read=labelled.FIRST_READ,
        )
        weights = weigh(labelled.tallies(connection, *conditions), rows)
        # By the audit log: a backbone does not forget an image that is withdrawn, or lost in a restore.
        sharing = sa.select(audit.c.site, audit.c.scan_ids).where(audit.c.action == "share-image")
        taught = set(sites) & manifest.training.get(BACKBONE_READS, {}).keys()
        entries = connection.execute(sharing.where(audit.c.site.in_(taught))).all() if taught else []
    shared = {(entry.site, scan_id) for entry in entries for scan_id in entry.scan_ids}

    def fault(row: sa.Row[Any], weight: float) -> str | None:
        features = row.features or b""
        could_learn = _could_learn(bundle, BACKBONE_READS, row.site, read_at(row))
        trained = could_learn and (row.site, row.scan_id) in shared
        faults = {
            "before --since": job.since and row.received_at < job.since,
            "ungradable or other disease": row.read_label not in classes.outcomes,
            "no patient ID": not (row.patient_id or job.one_per_patient),
            "no features under this backbone": len(features) != 2 * width
            or not np.isfinite(np.frombuffer(features, "<f2")).all(),
            "the routine or the referred scans picked with them are unread": row.picked_for_review
            and not weight,
            # The backbone knows these by heart, so a threshold that suits them would miss other patients.
            "trained the backbone": for_head and trained and not is_held_out(_patient(row)),
        }
        return next((name for name, holds in faults.items() if holds), None)

    faults = [fault(row, weight) for row, weight in zip(rows, weights, strict=True)]
    kept = [row for row, found in zip(rows, faults, strict=True) if not found]
    weights = weights[np.array([not found for found in faults], bool)]
    samples = Samples(
        classes,
        np.frombuffer(b"".join(row.features for row in kept), "<f2").reshape(-1, width).astype(np.float64),
        np.array([classes.names.index(row.read_label) for row in kept], np.intp),
        np.array([_patient(row) for row in kept], np.str_),
        np.where(weights > 0, weights, 1),  # a read that nobody drew still teaches, standing for itself
    )
    first_reads = cache(partial(_first_reads, job.hub.database, manifest.task))
    until = max((row.changed_at for row in rows), default=None)
    return Reads(kept, samples, weights > 0, until, Counter(filter(None, faults)), first_reads)


def read_at(row: sa.Row[Any]) -> datetime:
    """A read may reach the hub before its result."""
    at: datetime = max(row.first_read, row.received_at)
    return at


def is_held_out(patient: str) -> bool:
    """The third of patients that no backbone ever trains on."""
    return hashlib.sha256(ascii(patient).encode()).digest()[0] % 3 == 0


def _first_reads(database: Database, task: str, site: str) -> dict[str, datetime]:
    with database.reading() as connection:
        its_own = results.c.site == site, results.c.task == task
        rows = labelled.read_scans(connection, *its_own, first_read=labelled.FIRST_READ)
    return {_patient(row): read_at(row) for row in sorted(rows, key=read_at, reverse=True)}


def _patient(row: sa.Row[Any]) -> str:
    return str(row.patient_id or f"\n{row.scan_id}")


def _could_learn(bundle: Bundle, part: str, site: str, at: datetime) -> bool:
    until = bundle.manifest.training.get(part, {}).get(site)
    return bool(until) and at <= datetime.fromisoformat(until)
