"""The schema. A change here needs a migration in migrations/versions."""

from datetime import datetime, timezone

import sqlalchemy as sa

metadata = sa.MetaData()

ERASED = "erased"
"""The outcome in a row of `results` that holds nothing else but its site, task and scan ID."""


class Time(sa.TypeDecorator[datetime]):
    """Always in UTC, because SQLite drops a time's zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(timezone.utc)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or timezone.utc).astimezone(timezone.utc)


def _partial(name: str, condition: str, *columns: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))


Count = sa.BigInteger().with_variant(sa.Integer, "sqlite")

# One row. Every writer locks it first, so that positions follow commit order on PostgreSQL too.
hub = sa.Table(
    "hub",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("epoch", sa.String, nullable=False),
    sa.Column("last_position", sa.BigInteger, nullable=False),
    sa.Column("last_release", sa.Integer, nullable=False),
    sa.Column("rollouts", sa.Integer, nullable=False),  # rises whenever a release changes state
    sa.Column("revocations", sa.Integer, nullable=False),
    sa.Column("authority", sa.String),
    sa.Column("host", sa.String),
    sa.Column("grpc_port", sa.Integer),
    sa.Column("mqtt_port", sa.Integer),
)

# A member has no certificate until its token is used. `status` is a diascreen.v1.StatusReport.
members = sa.Table(
    "members",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("role", sa.String, nullable=False),
    sa.Column("sites", sa.JSON, nullable=False),
    sa.Column("invited_at", Time, nullable=False),
    sa.Column("certificate", sa.LargeBinary),
    sa.Column("spent_on", sa.String),  # the member that this token enrolled again
    sa.Column("revoked_at", Time),
    sa.Column("seen_at", Time),
    sa.Column("status", sa.LargeBinary),
    sa.Column("status_at", Time),
)

# SQLite uses a partial index only for a query that repeats its condition, word for word, and
# prefers it to a full one only if the query fixes more of its columns.
TO_REVIEW = "picked_for_review = true AND read_label IS NULL"
STANDING_ALERT = "alert AND NOT acknowledged"

# `position` moves with each change, and `arrival` does not. `record` is a diascreen.v1.Record, as a
# gateway gets it. The columns from `visit` on are copies of it, to search and to learn by.
results = sa.Table(
    "results",
    metadata,
    sa.Column("position", Count, primary_key=True, autoincrement=False),
    sa.Column("arrival", sa.BigInteger, nullable=False),
    sa.Column("received_at", Time, nullable=False),
    sa.Column("changed_at", Time, nullable=False),
    sa.Column("site", sa.String, nullable=False),
    sa.Column("scan_id", sa.String, nullable=False),
    sa.Column("device", sa.String, nullable=False),
    sa.Column("task", sa.String, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
    sa.Column("features", sa.LargeBinary),
    sa.Column("visit", sa.String),
    # As things stand:
    sa.Column("outcome", sa.String, nullable=False),
    sa.Column("patient_id", sa.String),
    sa.Column("accession", sa.String),
    sa.Column("read_label", sa.String),
    sa.Column("corrected_by", sa.String),
    # As the device had it:
    sa.Column("status", sa.String),
    sa.Column("model", sa.String),
    sa.Column("backbone_id", sa.String),
    sa.Column("referable", sa.Boolean),
    sa.Column("referable_score", sa.Double),
    sa.Column("picked_for_review", sa.Boolean),
    sa.Column("review_probability", sa.Double),
    sa.Index("results_by_scan", "scan_id", "site", unique=True),
    sa.Index("results_by_site", "site", "position"),
    sa.Index("results_by_change", "changed_at", "position"),
    sa.Index("results_by_day", "site", "task", "received_at"),
    sa.Index("results_by_patient", "site", "patient_id", "position"),
    _partial("results_by_accession", "accession IS NOT NULL", "site", "accession", "position"),
    sa.Index("results_by_visit", "visit", "position"),
    _partial("results_by_read", "read_label IS NOT NULL", "site", "task", "status", "received_at"),
    _partial("results_to_review", TO_REVIEW, "site", "picked_for_review", "position"),
    sa.Index("results_by_device", "device", "task", "arrival"),
)

# Every second read and correction, whether or not its result has come. `kind` is "read" or "correction",
# and `message` is that diascreen.v1 message. A correction that no longer stands keeps none.
amendments = sa.Table(
    "amendments",
    metadata,
    sa.Column("position", Count, primary_key=True, autoincrement=False),
    sa.Column("received_at", Time, nullable=False),
    sa.Column("site", sa.String, nullable=False),
    sa.Column("scan_id", sa.String, nullable=False),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("sender", sa.String, nullable=False),
    sa.Column("item_id", sa.String),
    sa.Column("supersedes", sa.JSON, nullable=False),
    sa.Column("stands", sa.Boolean, nullable=False),
    sa.Column("patient_id", sa.String),
    sa.Column("message", sa.LargeBinary),
    sa.Index("amendments_by_scan", "scan_id", "site"),
    sa.Index("amendments_by_patient", "site", "patient_id"),
)

# One signal over one window of a device's scans, from arrival `first` to `last`.
drift = sa.Table(
    "drift",
    metadata,
    sa.Column("device", sa.String, primary_key=True),
    sa.Column("task", sa.String, primary_key=True),
    sa.Column("last", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("signal", sa.String, primary_key=True),
    sa.Column("first", sa.BigInteger, nullable=False),
    sa.Column("ended_at", Time, nullable=False),
    sa.Column("share", sa.Double),
    sa.Column("past_share", sa.Double),
    sa.Column("alert", sa.Boolean, nullable=False),
    sa.Column("acknowledged", sa.Boolean, nullable=False),
    _partial("drift_alerts", STANDING_ALERT, "device"),
)

# Scans are named by ID, so that the log outlives an erasure and names no patient.
audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", Count, primary_key=True),
    sa.Column("at", Time, nullable=False),
    sa.Column("actor", sa.String, nullable=False),
    sa.Column("action", sa.String, nullable=False),
    sa.Column("site", sa.String),
    sa.Column("detail", sa.String),
    sa.Column("scan_ids", sa.JSON, nullable=False),
    sa.Index("audit_by_time", "at"),
)

# A null site is the fleet, and a null model withdraws. releases/history.py describes the other columns.
releases = sa.Table(
    "releases",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("released_at", Time),
    sa.Column("task", sa.String, nullable=False),
    sa.Column("site", sa.String),
    sa.Column("model", sa.String),
    sa.Column("backbone_id", sa.String),
    sa.Column("state", sa.String, nullable=False),
    sa.Column("reason", sa.String),
    sa.Column("actor", sa.String, nullable=False),
    sa.Column("approved_by", sa.String),
    sa.Column("provenance", sa.JSON, nullable=False),
    sa.Column("parent", sa.String),
    sa.Column("previous", sa.Integer),
    sa.Column("undoes", sa.Integer),
    sa.Column("pinned", sa.Boolean, nullable=False),
    sa.Column("canary_share", sa.Double, nullable=False),
    sa.Column("canaries", sa.JSON, nullable=False),
    sa.Column("statement", sa.LargeBinary, nullable=False),
    sa.Column("signature", sa.LargeBinary),
    sa.Index("releases_by_state", "state", "task", "site"),
)

release_parts = sa.Table(
    "release_parts",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("number", sa.Integer, sa.ForeignKey("releases.number"), primary_key=True),
)

# How a release fared on a device. `shadow` holds the fields of a diascreen.v1.Shadow.
trials = sa.Table(
    "trials",
    metadata,
    sa.Column("number", sa.Integer, sa.ForeignKey("releases.number"), primary_key=True),
    sa.Column("device", sa.String, primary_key=True),
    sa.Column("site", sa.String, nullable=False),
    sa.Column("reported_at", Time, nullable=False),
    sa.Column("failure", sa.String),
    sa.Column("shadow", sa.JSON),
)

# A scan's features under another backbone than the one that screened it.
embeddings = sa.Table(
    "embeddings",
    metadata,
    sa.Column("site", sa.String, primary_key=True),
    sa.Column("scan_id", sa.String, primary_key=True),
    sa.Column("backbone_id", sa.String, primary_key=True),
    sa.Column("features", sa.LargeBinary, nullable=False),
)

# A scan that may have a file among the shared images. It is whole once the row has its `digest`.
images = sa.Table(
    "images",
    metadata,
    sa.Column("site", sa.String, primary_key=True),
    sa.Column("scan_id", sa.String, primary_key=True),
    sa.Column("digest", sa.String),
    sa.Column("preparation", sa.JSON),
)

# Who may sign in to the dashboard.
logins = sa.Table(
    "logins",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("salt", sa.String, nullable=False),
    sa.Column("scrypt", sa.String, nullable=False),
)

# `digest` is of the browser's cookie, so that a copy of the database signs nobody in.
sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("salt", sa.String, nullable=False),
    sa.Column("ends_at", Time, nullable=False),
)
