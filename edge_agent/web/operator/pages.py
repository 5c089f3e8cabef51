"""What the operator's site shows. `forms` holds what it changes."""

import secrets
from dataclasses import asdict
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from edge_agent import wording
from edge_agent.desk import UNFAMILIAR, Desk
from edge_agent.metrics import exposition
from edge_agent.reads import verdicts
from edge_agent.status import DeviceStatus, describe
from edge_agent.store.cases import LATEST
from edge_agent.tasks import TASKS
from edge_agent.uplink.sender import CONNECTED
from edge_agent.visits import day_of
from edge_agent.web.logins import Logins
from edge_agent.web.operator.forms import Forms, case_in
from edge_agent.web.operator.pictures import KINDS, Pictures
from edge_agent.web.site import Site

ROWS = 25
MOST_ALERTS = 50


class OperatorPages:
    def __init__(self, desk: Desk, logins: Logins | None) -> None:
        self._desk = desk
        self._store = desk.store
        self._cases = desk.store.cases
        self._pictures = Pictures(desk)
        self._start = secrets.token_hex(4)
        self._site = Site("Diascreen", "edge_agent.web.operator", logins)
        self._site.templates.filters["in_words"] = wording.in_words
        self._site.templates.globals.update(
            OUTCOMES=wording.OUTCOMES,
            TASKS=TASKS,
            action=wording.action,
            measurements_in_words=wording.measurements_in_words,
            CONNECTED=CONNECTED,
            UNFAMILIAR=UNFAMILIAR,
            verdicts=verdicts,
            has_photo=desk.store.photos.has,
            acknowledged_by=self._cases.acknowledged_by,
            model_in_use=lambda it: (now := desk.screeners().get(it.task)) and now.bundle.id == it.model,
        )

    def app(self) -> Starlette:
        forms = Forms(self._store)
        return self._site.app(
            [
                Route("/", self._visits),
                Route("/visits/{scan_id}", self._visit),
                Route("/unassigned", self._unassigned),
                Route("/review", self._review_list),
                Route("/review/{scan_id}", self._review),
                Route("/device", lambda request: self._page(request, "device.html")),
                Route("/scans/{scan_id}/read", forms.read, methods=["POST"]),
                Route("/scans/{scan_id}/patient", forms.correct, methods=["POST"]),
                Route("/acknowledge", forms.acknowledge, methods=["POST"]),
                Route("/scans/{scan_id}/{kind}", self._picture),
                Route("/changes", lambda request: PlainTextResponse(self._changes())),
                Route("/metrics", self._metrics),
            ]
        )

    def _visits(self, request: Request) -> Response:
        changes = self._changes()
        patient, before = (request.query_params.get(name, "").strip() for name in ("patient", "before"))
        position = int(before) if before.isdecimal() and len(before) < 19 else LATEST
        visits = self._cases.visits(ROWS, position, patient or None)
        alerts: dict[object, list[Any]] = {}
        for case in self._cases.waiting("alert", MOST_ALERTS, newest=True):
            result = case.result  # one alert a visit, so that none is acknowledged unseen
            visit = result.patient_id or result.scan_id, result.task, day_of(result)
            alerts.setdefault(visit, []).append(result)
        return self._page(
            request,
            "visits.html",
            changes=changes,
            visits=list(visits.values()),
            alerts=list(alerts.values()),
            patient=patient,
            front=not patient and position == LATEST,
            older=min(visits) if len(visits) == ROWS else None,
        )

    def _visit(self, request: Request) -> Response:
        changes, scan_id = self._changes(), case_in(self._store, request).result.scan_id
        return self._page(request, "visit.html", changes=changes, visit=self._cases.visit_of(scan_id))

    def _unassigned(self, request: Request) -> Response:
        changes, cases = self._changes(), self._cases.waiting("unassigned", ROWS, newest=True)
        return self._page(request, "unassigned.html", changes=changes, cases=cases)

    def _review_list(self, request: Request) -> Response:
        changes, cases = self._changes(), self._cases.waiting("awaits_review", ROWS)
        return self._page(request, "review_list.html", changes=changes, cases=cases)

    def _review(self, request: Request) -> Response:
        result = case_in(self._store, request).result
        # The template gets no finding and no patient, so it cannot give the model's answer away.
        shown = {name: getattr(result, name) for name in ("scan_id", "task", "eye", "measurements")}
        return self._page(request, "review.html", **shown)

    def _picture(self, request: Request) -> Response:
        result, kind = case_in(self._store, request).result, request.path_params["kind"]
        if kind not in KINDS:
            raise HTTPException(404, "There is no such picture.")
        return Response(self._pictures.draw(kind, result.scan_id, result.task), media_type=KINDS[kind])

    def _metrics(self, request: Request) -> Response:
        status, photos = self._status(), self._store.photos
        gauges = {name: value for name, value in asdict(status).items() if isinstance(value, int)}
        gauges |= {"connected": status.link == CONNECTED}
        gauges |= {"photos_bytes": photos.size(), "disk_free_bytes": photos.free_bytes()}
        return Response(exposition(gauges), media_type=CONTENT_TYPE_LATEST)

    def _page(self, request: Request, template: str, changes: str = "", **values: Any) -> Response:
        """`changes` is read before the page's content, so that no change can fall between the two."""
        changes = changes or self._changes()
        return self._site.page(request, template, status=self._status(), changes=changes, **values)

    def _status(self) -> DeviceStatus:
        return describe(self._store, self._desk.identity(), running=True)

    def _changes(self) -> str:
        return f"{self._start}-{self._store.changes()}"
