"""The first schema."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    hub = op.create_table(
        "hub",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("epoch", sa.String, nullable=False),
        sa.Column("last_position", sa.BigInteger, nullable=False),
        sa.Column("last_release", sa.Integer, nullable=False),
        sa.Column("host", sa.String),
        sa.Column("grpc_port", sa.Integer),
        sa.Column("mqtt_port", sa.Integer),
    )
    op.create_table(
        "members",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("sites", sa.JSON, nullable=False),
        sa.Column("invited_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("certificate", sa.LargeBinary),
    )
    op.create_table(
        "results",
        sa.Column(
            "position",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("site", sa.String, nullable=False),
        sa.Column("scan_id", sa.String, nullable=False),
        sa.Column("device", sa.String, nullable=False),
        sa.Column("task", sa.String, nullable=False),
        sa.Column("outcome", sa.String, nullable=False),
        sa.Column("patient_id", sa.String),
        sa.Column("message", sa.LargeBinary, nullable=False),
        sa.Column("features", sa.LargeBinary),
        sa.Index("results_by_scan", "site", "scan_id", unique=True),
        sa.Index("results_by_site", "site", "position"),
        sa.Index("results_by_patient", "site", "patient_id", "position"),
    )
    op.create_table(
        "releases",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("released_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("task", sa.String, nullable=False),
        sa.Column("site", sa.String),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("statement", sa.LargeBinary, nullable=False),
        sa.Column("signature", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "release_parts",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("number", sa.Integer, sa.ForeignKey("releases.number"), primary_key=True),
    )
    op.bulk_insert(hub, [{"id": 1, "epoch": secrets.token_hex(8), "last_position": 0, "last_release": 0}])
