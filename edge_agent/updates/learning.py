"""Giving retraining what it lacks of reviewed scans: features under a new backbone and, by choice, images."""

import json
from collections.abc import Callable, Iterator
from functools import cache
from threading import Event

import cv2
import grpc

from edge_agent.desk import Desk
from edge_agent.errors import DiascreenError, Rejected, Ungradable
from edge_agent.identity import Identity
from edge_agent.screener import Screener
from edge_agent.tasks import Task
from edge_agent.updates.installing import borrow
from edge_agent.updates.link import CALL_SECONDS, fetcher, keep_linked
from edge_agent.updates.models import Models
from edge_agent.updates.shadow import graded_again
from edge_agent.updates.watcher import UP_TO_DATE
from edge_agent.wire.limits import CHUNK_BYTES, SHARED_TASKS, TRANSFER_SECONDS
from edge_agent.wire.v1.learning_pb2 import Features, ImageChunk, ListWantedRequest
from edge_agent.wire.v1.learning_pb2_grpc import LearningStub

ASK_SECONDS = 30.0


class Contributor:
    def __init__(self, desk: Desk, models: Models, identity: Identity, report: Callable[[str], None]) -> None:
        self._desk = desk
        self._models = models
        self._identity = identity
        self._report = report

    def run(self, stop: Event) -> None:
        keep_linked(self._identity, self._follow, self._report, stop)

    def catch_up(self, channel: grpc.Channel, cursor: str, stop: Event) -> str:
        """Answer for each scan after `cursor` whose photo is kept, and return where to go on."""
        hub, more = LearningStub(channel), True

        @cache
        def screener_of(task: str, number: int) -> Screener | None:
            model = self._models.each.get(task)
            return borrow(model, number, fetcher(channel)) if model and not model.given else None

        while more:
            request = ListWantedRequest(cursor=cursor, images=self._desk.settings.share_images)
            page = hub.ListWanted(request, timeout=CALL_SECONDS)
            for wanted in page.scans:
                if stop.is_set():
                    return cursor
                # By the store's own record: the hub's word alone must not decide what leaves the clinic.
                case = self._desk.store.cases.find(wanted.scan_id)
                if not (case and (content := self._desk.store.photos.read(wanted.scan_id))):
                    continue
                for number in wanted.releases:
                    if screener := screener_of(case.result.task, number):
                        self._embed(hub, screener, wanted.scan_id, content)
                # A photo that the gate refused may be of a face or a page.
                shareable = case.result.task in SHARED_TASKS and case.result.status == "ok"
                if wanted.image and request.images and shareable:
                    self._share(hub, self._models.get(case.result.task), wanted.scan_id, content)
            cursor, more = page.cursor, page.more
        return cursor

    def _follow(self, channel: grpc.Channel, stop: Event) -> Iterator[str]:
        cursor = ""
        while not stop.is_set():
            cursor = self.catch_up(channel, cursor, stop)
            yield UP_TO_DATE
            stop.wait(ASK_SECONDS)

    def _embed(self, hub: LearningStub, screener: Screener, scan_id: str, content: bytes) -> None:
        try:
            finding = graded_again(self._desk.sandbox, screener, content)
        except (DiascreenError, OSError):
            raise
        except Exception:  # its fuse has counted that, and screening must go on
            return
        if finding:
            sent = Features(
                scan_id=scan_id, backbone_id=screener.origin["backbone_id"], features=finding["features"]
            )
            hub.AddFeatures(sent, timeout=CALL_SECONDS)

    def _share(self, hub: LearningStub, screener: Screener | None, scan_id: str, content: bytes) -> None:
        if not screener:
            return
        try:
            image = self._desk.sandbox.call(_prepared_png, screener.task, content)
        except (Rejected, Ungradable):
            return
        chunks = [
            ImageChunk(content=image[at : at + CHUNK_BYTES]) for at in range(0, len(image), CHUNK_BYTES)
        ]
        chunks[0].scan_id, chunks[0].preparation = scan_id, json.dumps(screener.bundle.manifest.preparation)
        hub.ShareImage(iter(chunks), timeout=TRANSFER_SECONDS)


def _prepared_png(task: Task, content: bytes) -> bytes:
    """Made from the pixels inside the mask, so it has none of the file's tags, captions or borders."""
    return cv2.imencode(".png", task.prepare(content).picture[..., ::-1])[1].tobytes()
