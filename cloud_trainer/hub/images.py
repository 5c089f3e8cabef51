"""The masked, prepared images that sites chose to share. Each goes with its patient's erasure."""

import io
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from PIL import Image
from pydantic import FiniteFloat, TypeAdapter

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.tables import ERASED, images, results
from edge_agent.bundle import digest
from edge_agent.errors import DiascreenError
from edge_agent.wire.limits import MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, SHARED_TASKS, check_text
from edge_agent.wire.v1.learning_pb2 import ImageChunk

_SETTINGS = TypeAdapter(dict[str, int | FiniteFloat])
_ITS_RESULT = sa.and_(images.c.site == results.c.site, images.c.scan_id == results.c.scan_id)
IS_SHARED = sa.exists().where(_ITS_RESULT, images.c.digest.is_not(None))
"""A condition on `results`."""


@dataclass(frozen=True)
class SharedImage:
    site: str
    scan_id: str
    task: str
    patient_id: str | None
    """As corrected. Two sites may use one ID for different people."""
    label: str
    """The standing read: one of the task's classes, "ungradable" or "other_disease"."""
    picked_for_review: bool | None
    review_probability: float | None
    preparation: dict[str, Any]
    """The settings, from the device's bundle, with which it was cropped and resized."""
    digest: str


def shared(hub: Hub, task: str, sites: Collection[str] | None = None) -> list[SharedImage]:
    """The images that have a second read, by site and scan ID."""
    query = sa.select(
        *results.c["site", "scan_id", "task", "patient_id", "read_label"],
        *results.c["picked_for_review", "review_probability"],
        *images.c["preparation", "digest"],
    ).join(images, _ITS_RESULT)
    query = query.where(
        results.c.task == task, results.c.read_label.is_not(None), images.c.digest.is_not(None)
    )
    if sites is not None:
        query = query.where(results.c.site.in_(sites))
    with hub.database.reading() as connection:
        return [SharedImage(*row) for row in connection.execute(query.order_by(*images.primary_key))]


def read(hub: Hub, image: SharedImage) -> bytes:
    """An 8-bit RGB PNG, black outside the mask. Raises OSError if it has been erased since it was listed."""
    content = hub.images.read(_name(image.site, image.scan_id))
    if digest(content) != image.digest:
        raise DiascreenError(f"The shared image of scan {image.scan_id} is damaged.")
    return content


def add(hub: Hub, site: str, device: str, image: ImageChunk) -> None:
    """Keep the image of one of the device's own scans. `image` holds all of it."""
    scan_id, content, preparation = image.scan_id, image.content, _checked(image)
    its_own = results.c.site == site, results.c.scan_id == scan_id, results.c.device == device
    stands = sa.exists().where(*its_own, results.c.outcome != ERASED, results.c.task.in_(SHARED_TASKS))
    row = images.c.site == site, images.c.scan_id == scan_id
    # The row comes first, so that no file is ever without one that leads `sweep` to it.
    with hub.database.writing() as connection:
        if not connection.scalar(sa.select(stands)):
            raise DiascreenError("The hub has no such scan from this device.")
        connection.execute(images.delete().where(*row))
        connection.execute(images.insert().values(site=site, scan_id=scan_id, preparation=preparation))
    hub.images.write(_name(site, scan_id), content)
    with hub.database.writing() as connection:
        if connection.execute(images.update().where(*row, stands).values(digest=digest(content))).rowcount:
            audit.note(connection, device, "share-image", site, [scan_id])
            return
    hub.images.delete(_name(site, scan_id))  # it was erased meanwhile


def sweep(hub: Hub) -> None:
    """Delete the images of erased scans."""
    _delete(hub, sa.exists().where(_ITS_RESULT, results.c.outcome == ERASED))


def withdraw(hub: Hub, site: str) -> int:
    """Delete all that a site has shared, and say how many images that was."""
    scan_ids = _delete(hub, images.c.site == site)
    with hub.database.appending() as connection:
        audit.note(connection, audit.OPERATOR, "delete-images", site, scan_ids)
    return len(scan_ids)


def _checked(image: ImageChunk) -> dict[str, float]:
    """Its preparation."""
    try:
        check_text("scan_id", image.scan_id)
        check_text("preparation", image.preparation)
        with Image.open(io.BytesIO(image.content), formats=["PNG"]) as picture:
            fits = picture.width == picture.height <= MAX_IMAGE_SIDE and len(image.content) <= MAX_IMAGE_BYTES
            if not fits or picture.mode != "RGB":
                raise ValueError("not a prepared image")
            picture.load()
        return _SETTINGS.validate_json(image.preparation)
    except (ValueError, OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise DiascreenError(
            f"A shared image is a whole, square RGB PNG of at most {MAX_IMAGE_SIDE} pixels a side, "
            "with the settings that prepared it."
        ) from error


def _delete(hub: Hub, condition: sa.ColumnElement[bool]) -> list[str]:
    with hub.database.reading() as connection:
        rows = connection.execute(sa.select(images.c.site, images.c.scan_id).where(condition)).all()
    for site, scan_id in rows:
        hub.images.delete(_name(site, scan_id))
        with hub.database.writing() as connection:
            connection.execute(images.delete().where(images.c.site == site, images.c.scan_id == scan_id))
    return [row.scan_id for row in rows]


def _name(site: str, scan_id: str) -> str:
    """Hashed, because a device chooses the scan ID, which must not become a path."""
    return f"{digest(json.dumps([site, scan_id]).encode())}.png"
