"""diascreen.v1.Gateway."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeVar

import grpc
import sqlalchemy as sa

from cloud_trainer.hub import images, records
from cloud_trainer.hub.certificates import Member
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.services.calls import Context, caller, check_standing, work
from cloud_trainer.hub.services.changes import Signal
from cloud_trainer.hub.store import audit, queries
from edge_agent.wire.v1 import gateway_pb2 as pb
from edge_agent.wire.v1.gateway_pb2_grpc import GatewayServicer

Page = TypeVar("Page", pb.ResultPage, pb.VisitPage)


class Gateway(GatewayServicer):
    def __init__(self, hub: Hub, changes: Signal) -> None:
        self._hub = hub
        self._database = hub.database
        self._changes = changes

    async def ListResults(self, request: pb.ListRequest, context: Context) -> pb.ResultPage:
        name, sites = await self._admit(context, request.filter)
        return await work(context, self._read, name, "list-results", queries.results_page, sites, request)

    async def ListVisits(self, request: pb.ListRequest, context: Context) -> pb.VisitPage:
        name, sites = await self._admit(context, request.filter)
        return await work(context, self._read, name, "list-visits", queries.visits_page, sites, request)

    async def Follow(self, request: pb.FollowRequest, context: Context) -> AsyncIterator[pb.ResultPage]:
        gateway = await caller(self._hub, context, "gateway")
        name, sites, first = gateway.name, await self._sites(context, gateway, request), True
        async for _ in self._changes:
            more = True
            while more:
                await check_standing(self._hub, context, gateway)
                page = await work(context, self._read, name, "follow", queries.changes_page, sites, request)
                if page.records or first:
                    yield page
                request.cursor, more, first = page.cursor, page.more, False

    async def AddReads(self, request: pb.AddReadsRequest, context: Context) -> pb.AddReadsResponse:
        name, sites = await self._admit(context, request)
        return await work(context, records.add_reads, self._database, name, sites, request.reads)

    async def Correct(self, request: pb.CorrectRequest, context: Context) -> pb.Record:
        name, sites = await self._admit(context, request)
        return await work(context, records.correct, self._database, name, sites, request)

    async def Erase(self, request: pb.EraseRequest, context: Context) -> pb.EraseResponse:
        name, (site,) = await self._admit(context, pb.Filter(site=request.site))
        scans = await work(context, records.erase, self._database, name, site, request.patient_id)
        await work(context, images.sweep, self._hub)
        return pb.EraseResponse(scans=scans)

    async def _admit(self, context: Context, asked: Any) -> tuple[str, Sequence[str]]:
        gateway = await caller(self._hub, context, "gateway")
        return gateway.name, await self._sites(context, gateway, asked)

    async def _sites(self, context: Context, gateway: Member, asked: Any) -> Sequence[str]:
        """Those that the call may touch: the one asked for, else all the gateway's own."""
        if not asked.HasField("site"):
            return gateway.sites
        if asked.site not in gateway.sites:
            await work(context, self._note_refusal, gateway.name, asked.site)
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, "This gateway was not invited to that site."
            )
        return [asked.site]

    def _note_refusal(self, gateway: str, site: str) -> None:
        with self._database.appending() as connection:
            audit.note(connection, gateway, "refused", detail=f"asked for the site {site[:48]!r}")

    def _read(
        self,
        gateway: str,
        action: str,
        query: Callable[[sa.Connection, Sequence[str], Any], Page],
        sites: Sequence[str],
        request: object,
    ) -> Page:
        """No page leaves the hub before its entry in the audit log is committed."""
        with self._database.snapshot() as connection:  # or a scan that changed meanwhile would be left out
            page = query(connection, sites, request)
        shown: dict[str, list[str]] = {}
        for part in page.visits if isinstance(page, pb.VisitPage) else [page]:
            for record in part.records:
                shown.setdefault(record.result.site, []).append(record.result.scan_id)
        if shown:
            with self._database.appending() as connection:
                for site, scan_ids in shown.items():
                    audit.note(connection, gateway, action, site, scan_ids)
        return page
