"""Features that devices computed again under a new backbone, so that a site's reads carry over to it."""

import sqlalchemy as sa

from cloud_trainer.hub.store.tables import embeddings, results


def features_under(backbone_id: str) -> sa.ColumnElement[bytes]:
    """A column for a query of `results`: the scan's features under this backbone, or null if it has none."""
    again = sa.select(embeddings.c.features).where(
        embeddings.c.site == results.c.site,
        embeddings.c.scan_id == results.c.scan_id,
        embeddings.c.backbone_id == backbone_id,
    )
    as_screened = sa.case((results.c.backbone_id == backbone_id, results.c.features))
    return sa.func.coalesce(as_screened, again.scalar_subquery(), type_=sa.LargeBinary)
