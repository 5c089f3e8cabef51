"""The schema. A change here needs a migration in migrations/versions."""

import sqlalchemy as sa

metadata = sa.MetaData()

# One row. Every writer locks it first, so that positions follow commit order on PostgreSQL too.
hub = sa.Table(
    "hub",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("epoch", sa.String, nullable=False),
    sa.Column("last_position", sa.BigInteger, nullable=False),
    sa.Column("last_release", sa.Integer, nullable=False),
    sa.Column("host", sa.String),
    sa.Column("grpc_port", sa.Integer),
    sa.Column("mqtt_port", sa.Integer),
)

# A member has no certificate until its token is used.
members = sa.Table(
    "members",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("role", sa.String, nullable=False),
    sa.Column("sites", sa.JSON, nullable=False),
    sa.Column("invited_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("certificate", sa.LargeBinary),
)

# `message` is a diascreen.v1.Result less its features. The columns before it are copies to search by.
results = sa.Table(
    "results",
    metadata,
    sa.Column(
        "position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False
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

# A null site is the fleet.
releases = sa.Table(
    "releases",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("released_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("task", sa.String, nullable=False),
    sa.Column("site", sa.String),
    sa.Column("model", sa.String, nullable=False),
    sa.Column("statement", sa.LargeBinary, nullable=False),
    sa.Column("signature", sa.LargeBinary, nullable=False),
)

release_parts = sa.Table(
    "release_parts",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("number", sa.Integer, sa.ForeignKey("releases.number"), primary_key=True),
)
