"""What retraining lacks of a device's scans that have a second read, and taking in their new features."""

import numpy as np
import sqlalchemy as sa

from cloud_trainer.hub.images import IS_SHARED
from cloud_trainer.hub.releases.offers import offered
from cloud_trainer.hub.store.database import Database
from cloud_trainer.hub.store.embeddings import features_under
from cloud_trainer.hub.store.queries import Walk
from cloud_trainer.hub.store.tables import ERASED, embeddings, hub, releases, results
from edge_agent.errors import DiascreenError
from edge_agent.reads import UNGRADABLE
from edge_agent.result import MAX_FEATURES
from edge_agent.wire.limits import SHARED_TASKS, check_text
from edge_agent.wire.v1.learning_pb2 import Features, ListWantedRequest, WantedPage


def wanted_page(database: Database, site: str, device: str, request: ListWantedRequest) -> WantedPage:
    with database.snapshot() as connection:
        # The fleet's too, at a site that runs its own: that site's next head is tuned on the new backbone.
        backbones = {(row.task, row.backbone_id): row.number for row in offered(connection, site, device)}
        lacks = {
            number: sa.and_(results.c.task == task, features_under(backbone_id).is_(None))
            for (task, backbone_id), number in backbones.items()
            if backbone_id
        }
        image = sa.and_(
            results.c.task.in_(SHARED_TASKS if request.images else ()),
            results.c.status == "ok",
            results.c.read_label != UNGRADABLE,  # a grader's word for a face or a page too
            ~IS_SHARED,
        )
        rollouts, _, cursor = request.cursor.partition(":")
        now = str(connection.scalar(sa.select(hub.c.rollouts)))
        its_own = results.c.site == site, results.c.device == device, results.c.read_label.is_not(None)
        walk = Walk(
            connection,
            [*its_own, sa.or_(image, *lacks.values())],
            cursor if rollouts == now else "",
            columns=[results.c.scan_id, results.c.task, image, *lacks.values()],
        )
    page = WantedPage(more=walk.more, cursor=f"{now}:{walk.end}")
    for _, scan_id, task, wants_image, *lacking in walk.rows:
        numbers = [number for number, lacked in zip(lacks, lacking, strict=True) if lacked]
        page.scans.add(scan_id=scan_id, task=task, image=bool(wants_image), releases=numbers)
    return page


def add_features(database: Database, site: str, device: str, sent: Features) -> None:
    """For one of the device's own scans, under a backbone that has been released."""
    try:
        check_text("scan_id", sent.scan_id)
        check_text("backbone_id", sent.backbone_id)
        numbers = np.frombuffer(sent.features, "<f2")
    except ValueError as error:
        raise DiascreenError(f"The features were refused: {error}.") from error
    if not 0 < len(numbers) <= MAX_FEATURES or not np.isfinite(numbers).all():
        raise DiascreenError(f"Features are 1 to {MAX_FEATURES} finite numbers.")
    key = {"site": site, "scan_id": sent.scan_id, "backbone_id": sent.backbone_id}
    released = sa.exists().where(
        releases.c.task == results.c.task, releases.c.backbone_id == sent.backbone_id
    )
    scan = sa.select(results.c.position).filter_by(site=site, scan_id=sent.scan_id, device=device)
    with database.writing() as connection:
        if not connection.execute(scan.where(results.c.outcome != ERASED, released)).first():
            raise DiascreenError("The hub has no such scan from this device, or no such backbone.")
        connection.execute(embeddings.delete().filter_by(**key))
        connection.execute(embeddings.insert().values(**key, features=sent.features))
