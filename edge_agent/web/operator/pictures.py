"""A kept scan as pictures for a browser. Each is made on demand, and decoded in the sandbox."""

from contextlib import suppress
from functools import lru_cache, partial
from threading import Semaphore

import cv2

from edge_agent.desk import Desk
from edge_agent.errors import DiascreenError, Ungradable
from edge_agent.scans.photo import Pixels, read_photo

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
            if kind != "full.jpg" and task in self._desk.screeners():
                screener = self._desk.screener(task)
                if kind == "heatmap.png":
                    return screener.heatmap(content)
                with suppress(Ungradable):  # then the model saw nothing, and the whole photo is shown
                    return _jpeg(screener.task.prepare(content).picture, _SIDES[kind])
            if kind == "heatmap.png":
                raise DiascreenError("This device no longer runs a model for that kind of scan.")
            return self._desk.sandbox.call(_photo_as_jpeg, content, _SIDES[kind])
        finally:
            self._turn.release()


def _photo_as_jpeg(content: bytes, side: int) -> bytes:
    return _jpeg(read_photo(content, side)[0], side)


def _jpeg(pixels: Pixels, side: int) -> bytes:
    scale = min(side / max(pixels.shape[:2]), 1)
    size = [max(round(length * scale), 1) for length in pixels.shape[1::-1]]
    fitted = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", fitted[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
