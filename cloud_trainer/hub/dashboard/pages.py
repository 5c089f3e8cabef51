"""The dashboard's pages."""

from collections import defaultdict
from datetime import date, datetime, time, timedelta, timezone
from typing import Any

import sqlalchemy as sa
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cloud_trainer.hub.dashboard import plots
from cloud_trainer.hub.dashboard.access import SharedSessions
from cloud_trainer.hub.dashboard.accuracy import Accuracy
from cloud_trainer.hub.drift import WINDOW_VISITS
from cloud_trainer.hub.fleet import fleet
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.releases import history
from cloud_trainer.hub.store.failures import STORAGE_ERRORS, TRY_AGAIN, log_failure
from cloud_trainer.hub.store.tables import drift
from edge_agent.web import guards
from edge_agent.web.site import Site

RECENT_DAYS = 90
MONTHS = 12
WINDOWS = 40
RELEASES_A_PAGE = 25
SIGNALS = ("unfamiliar", "ungradable", "referable")


class Dashboard(Site):
    def __init__(self, hub: Hub) -> None:
        super().__init__("Diascreen hub", "cloud_trainer.hub.dashboard", None)
        self._sessions = SharedSessions(hub.database)
        self._hub, self._accuracy = hub, Accuracy(hub)
        self.templates.globals.update(plots=plots, recent_days=RECENT_DAYS, window_visits=WINDOW_VISITS)
        self.templates.filters.update(ago=_ago, percent=plots.percent, in_words=plots.in_words)

    def pages(self) -> Starlette:
        return self.app(
            [
                Route("/", self._overview),
                Route("/sites/{site}", self._site),
                Route("/devices", self._devices),
                Route("/releases", self._releases),
                Route("/releases/{number:int}", self._release),
            ]
        )

    def _overview(self, request: Request) -> Response:
        members, since = list(fleet(self._hub.database)), _start(_now().date() - timedelta(days=RECENT_DAYS))
        sites = sorted({site for member in members for site in member["sites"]})
        return self._show(
            request,
            "overview.html",
            devices=_working(members),
            sites={site: self._accuracy.current(site, since) for site in sites},
            entries=history(self._hub),
        )

    def _site(self, request: Request) -> Response:
        site, months = request.path_params["site"], _last_months()
        if not (members := list(fleet(self._hub.database, site))):
            raise HTTPException(404, "Nothing has been invited to a site of that name.")
        return self._show(
            request,
            "site.html",
            site=site,
            members=members,
            months=months,
            tasks=self._accuracy.monthly(site, _start(months[0])),
            drifts=[(device, self._drift(device["name"])) for device in _working(members)],
            entries=history(self._hub, site=site)[-RELEASES_A_PAGE:],
        )

    def _devices(self, request: Request) -> Response:
        members = list(fleet(self._hub.database))
        return self._show(request, "devices.html", members=members, devices=_working(members))

    def _releases(self, request: Request) -> Response:
        entries = history(self._hub)
        numbers = [str(entry.number) for entry in entries]
        if (before := request.query_params.get("before")) in numbers:
            entries = entries[: numbers.index(str(before))]
        earlier = len(entries) > RELEASES_A_PAGE
        return self._show(request, "releases.html", entries=entries[-RELEASES_A_PAGE:], earlier=earlier)

    def _release(self, request: Request) -> Response:
        for entry in history(self._hub):
            if entry.number == request.path_params["number"]:
                return self._show(request, "release.html", entry=entry)
        raise HTTPException(404, "There is no such release.")

    def _drift(self, device: str) -> dict[str, list[plots.Plot]]:
        """By task, a plot of each signal."""
        found: dict[str, list[plots.Plot]] = defaultdict(list)
        own = drift.c.device == device
        with self._hub.database.snapshot() as connection:
            for task in sorted(connection.scalars(sa.select(drift.c.task).where(own).distinct())):
                for signal in SIGNALS:
                    query = drift.select().where(own, drift.c.task == task, drift.c.signal == signal)
                    windows = connection.execute(query.order_by(drift.c.last.desc()).limit(WINDOWS)).all()
                    found[task].append(plots.drift(signal, windows[::-1]))
        return found

    def _show(self, request: Request, template: str, **values: Any) -> Response:
        return self.page(request, template, now=_now(), **values)

    async def _guard(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        try:
            return await super()._guard(request, answer)
        except STORAGE_ERRORS as error:
            log_failure(error)
            response = self._explain(request, HTTPException(503, TRY_AGAIN))
            response.headers.update(guards.HEADERS)
            return response


def _working(members: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The devices that are meant to be screening."""
    unused_token = {"invited", "expired"}
    enrolled = (member for member in members if member["seen_at"] or member["state"] not in unused_token)
    return [member for member in enrolled if member["role"] == "device" and member["state"] != "revoked"]


def _last_months() -> list[date]:
    now = _now()
    this = 12 * now.year + now.month - 1
    return [date(month // 12, month % 12 + 1, 1) for month in range(this - MONTHS + 1, this + 1)]


def _start(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.utc)


def _ago(when: str | None) -> str:
    if not when:
        return "never"
    minutes = (_now() - datetime.fromisoformat(when)) // timedelta(minutes=1)
    for unit, length in (("days", 24 * 60), ("hours", 60), ("minutes", 1)):
        if minutes >= 2 * length:
            return f"{minutes // length} {unit} ago"
    return "just now"


def _now() -> datetime:
    return datetime.now(timezone.utc)
