"""The first schema."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _partial(name: str, condition: str, *columns: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))


def upgrade() -> None:
    time, count = sa.DateTime(timezone=True), sa.BigInteger().with_variant(sa.Integer, "sqlite")
    hub = op.create_table(
        "hub",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("epoch", sa.String, nullable=False),
        sa.Column("last_position", sa.BigInteger, nullable=False),
        sa.Column("last_release", sa.Integer, nullable=False),
        sa.Column("rollouts", sa.Integer, nullable=False),
        sa.Column("revocations", sa.Integer, nullable=False),
        sa.Column("authority", sa.String),
        sa.Column("host", sa.String),
        sa.Column("grpc_port", sa.Integer),
        sa.Column("mqtt_port", sa.Integer),
    )
    op.create_table(
        "members",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("sites", sa.JSON, nullable=False),
        sa.Column("invited_at", time, nullable=False),
        sa.Column("certificate", sa.LargeBinary),
        sa.Column("spent_on", sa.String),
        sa.Column("revoked_at", time),
        sa.Column("seen_at", time),
        sa.Column("status", sa.LargeBinary),
        sa.Column("status_at", time),
    )
    op.create_table(
        "results",
        sa.Column("position", count, primary_key=True, autoincrement=False),
        sa.Column("arrival", sa.BigInteger, nullable=False),
        sa.Column("received_at", time, nullable=False),
        sa.Column("changed_at", time, nullable=False),
        sa.Column("site", sa.String, nullable=False),
        sa.Column("scan_id", sa.String, nullable=False),
        sa.Column("device", sa.String, nullable=False),
        sa.Column("task", sa.String, nullable=False),
        sa.Column("record", sa.LargeBinary, nullable=False),
        sa.Column("features", sa.LargeBinary),
        sa.Column("visit", sa.String),
        sa.Column("outcome", sa.String, nullable=False),
        sa.Column("patient_id", sa.String),
        sa.Column("accession", sa.String),
        sa.Column("read_label", sa.String),
        sa.Column("corrected_by", sa.String),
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
        _partial(
            "results_to_review",
            "picked_for_review = true AND read_label IS NULL",
            "site",
            "picked_for_review",
            "position",
        ),
        sa.Index("results_by_device", "device", "task", "arrival"),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Or it would take most picked scans to be unread, and look for them through the whole table.
        op.execute("CREATE STATISTICS results_reviewed (mcv) ON picked_for_review, read_label FROM results")
    op.create_table(
        "amendments",
        sa.Column("position", count, primary_key=True, autoincrement=False),
        sa.Column("received_at", time, nullable=False),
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
    op.create_table(
        "drift",
        sa.Column("device", sa.String, primary_key=True),
        sa.Column("task", sa.String, primary_key=True),
        sa.Column("last", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("signal", sa.String, primary_key=True),
        sa.Column("first", sa.BigInteger, nullable=False),
        sa.Column("ended_at", time, nullable=False),
        sa.Column("share", sa.Double),
        sa.Column("past_share", sa.Double),
        sa.Column("alert", sa.Boolean, nullable=False),
        sa.Column("acknowledged", sa.Boolean, nullable=False),
        _partial("drift_alerts", "alert AND NOT acknowledged", "device"),
    )
    op.create_table(
        "audit",
        sa.Column("id", count, primary_key=True),
        sa.Column("at", time, nullable=False),
        sa.Column("actor", sa.String, nullable=False),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("site", sa.String),
        sa.Column("detail", sa.String),
        sa.Column("scan_ids", sa.JSON, nullable=False),
        sa.Index("audit_by_time", "at"),
    )
    op.create_table(
        "releases",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("created_at", time, nullable=False),
        sa.Column("released_at", time),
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
    op.create_table(
        "release_parts",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("number", sa.Integer, sa.ForeignKey("releases.number"), primary_key=True),
    )
    op.create_table(
        "trials",
        sa.Column("number", sa.Integer, sa.ForeignKey("releases.number"), primary_key=True),
        sa.Column("device", sa.String, primary_key=True),
        sa.Column("site", sa.String, nullable=False),
        sa.Column("reported_at", time, nullable=False),
        sa.Column("failure", sa.String),
        sa.Column("shadow", sa.JSON),
    )
    op.create_table(
        "embeddings",
        sa.Column("site", sa.String, primary_key=True),
        sa.Column("scan_id", sa.String, primary_key=True),
        sa.Column("backbone_id", sa.String, primary_key=True),
        sa.Column("features", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "images",
        sa.Column("site", sa.String, primary_key=True),
        sa.Column("scan_id", sa.String, primary_key=True),
        sa.Column("digest", sa.String),
        sa.Column("preparation", sa.JSON),
    )
    op.create_table(
        "logins",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("salt", sa.String, nullable=False),
        sa.Column("scrypt", sa.String, nullable=False),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("salt", sa.String, nullable=False),
        sa.Column("ends_at", time, nullable=False),
    )
    counters = {"rollouts": 0, "last_position": 0, "last_release": 0, "revocations": 0}
    op.bulk_insert(hub, [{"id": 1, "epoch": secrets.token_hex(8), **counters}])
