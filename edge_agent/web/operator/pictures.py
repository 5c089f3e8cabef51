"""A kept scan as pictures for a browser. Each is made on demand, and decoded in the sandbox."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from threading import Semaphore

import cv2
import numpy as np

from edge_agent.desk import Desk
from edge_agent.errors import DiascreenError, Rejected, Ungradable
from edge_agent.scans.photo import Pixels, read_photo
from edge_agent.tasks import Task

_SIDES = {"thumbnail.jpg": 160, "picture.jpg": 1024, "full.jpg": 8192}
KINDS = dict.fromkeys(_SIDES, "image/jpeg") | {"heatmap.png": "image/png"}


class Pictures:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._turn = Semaphore()  # a page of pictures must not crowd out a patient's scan
        self._thumbnail = lru_cache(512)(partial(self._draw, "thumbnail.jpg"))

    def draw(self, kind: str, scan_id: str, task: str) -> bytes:
        """One of KINDS. Raises DiascreenError if there is no such picture of the scan."""
        return self._thumbnail(scan_id, task) if kind == "thumbnail.jpg" else self._draw(kind, scan_id, task)

    def _draw(self, kind: str, scan_id: str, task: str) -> bytes:
        if not self._turn.acquire(timeout=60):
            raise DiascreenError("The device is busy. Try again.")
        try:
            if not (content := self._desk.store.photos.read(scan_id)):
                raise DiascreenError("This scan's photo is no longer kept on the device.")
            screener, sandbox = self._desk.screeners().get(task), self._desk.sandbox
            if kind == "heatmap.png":
                if not screener:
                    raise DiascreenError("This device no longer runs a model for that kind of scan.")
                return sandbox.call(screener.task.prepare, content).explain(screener.model)
            # A photo that the model did not see is shown whole. A series or a table has only its task's view.
            views: list[Callable[[bytes, int], bytes]] = [_photo_as_jpeg]
            if screener:
                views.insert(1 if kind == "full.jpg" else 0, partial(_prepared_as_jpeg, screener.task))
            for view in views:
                with suppress(Rejected, Ungradable):
                    return sandbox.call(view, content, _SIDES[kind])
            return _no_picture()
        finally:
            self._turn.release()


def _no_picture() -> bytes:
    card = np.full((240, 640, 3), 244, np.uint8)
    cv2.putText(card, "No picture", (235, 130), cv2.FONT_HERSHEY_SIMPLEX, 1, (88, 103, 115), 2, cv2.LINE_AA)
    return _jpeg(card, 640)


def _prepared_as_jpeg(task: Task, content: bytes, side: int) -> bytes:
    return _jpeg(task.prepare(content).picture, side)


def _photo_as_jpeg(content: bytes, side: int) -> bytes:
    return _jpeg(read_photo(content, side)[0], side)


def _jpeg(pixels: Pixels, side: int) -> bytes:
    scale = min(side / max(pixels.shape[:2]), 1)
    size = [max(round(length * scale), 1) for length in pixels.shape[1::-1]]
    fitted = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", fitted[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
