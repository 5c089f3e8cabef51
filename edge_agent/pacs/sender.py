"""Sending queued reports by C-STORE. A report leaves the queue only when the PACS says that it has it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

from pydicom.uid import ComprehensiveSRStorage, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from edge_agent.errors import DiascreenError
from edge_agent.pacs.report import build_report
from edge_agent.settings import Archive
from edge_agent.store import Store
from edge_agent.store.reports import Report

logging.getLogger("pynetdicom").propagate = False  # it logs UIDs, and whole datasets

TIMEOUT_SECONDS = 10
PAGE = 50
TICK_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60.0

UP_TO_DATE = "up to date"


@contextmanager
def associate(archive: Archive, own_title: str) -> Iterator[Association]:
    entity = AE(own_title)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = TIMEOUT_SECONDS
    entity.add_requested_context(ComprehensiveSRStorage, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    handlers: Any = [(evt.EVT_CONN_OPEN, _limit_waits)]
    try:
        link = entity.associate(archive.host, archive.port, ae_title=archive.title, evt_handlers=handlers)
    except OSError as error:
        raise DiascreenError(f"Cannot find the PACS at {archive.host}. Check its name.") from error
    if not link.is_established:
        raise DiascreenError(
            f"The PACS at {archive.host}:{archive.port} does not answer, or does not accept structured "
            f"reports from {own_title}. Check that it runs, and knows this device."
        )
    try:
        yield link
    finally:
        link.release()


def _limit_waits(event: Any) -> None:
    """pynetdicom clears the socket's timeout once connected, and then waits for ever on half a message."""
    event.assoc.dul.socket.socket.settimeout(TIMEOUT_SECONDS)


class ReportSender:
    """`tell` is told how things stand: UP_TO_DATE, or what is wrong."""

    def __init__(self, store: Store, archive: Archive, own_title: str, tell: Callable[[str], None]) -> None:
        self._store = store
        self._archive = archive
        self._own_title = own_title
        self._tell = tell

    def run(self, stop: Event) -> None:
        pause = TICK_SECONDS
        while not stop.wait(pause):
            try:
                self._send_pending(stop)
            except DiascreenError as error:
                self._tell(str(error))
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            else:
                self._tell(UP_TO_DATE)
                pause = TICK_SECONDS

    def _send_pending(self, stop: Event) -> None:
        """A report that fails holds up no other."""
        after, fault = "", None
        while reports := self._store.reports.pending(PAGE, after):
            after = reports[-1].scan_id
            with associate(self._archive, self._own_title) as link:
                for report in reports:
                    if stop.is_set():
                        return
                    if not link.is_established:  # the last one broke it, so go on with a new link
                        break
                    fault, after = self._send(link, report) or fault, report.scan_id
        if fault:
            raise DiascreenError(fault)

    def _send(self, link: Association, report: Report) -> str | None:
        case = self._store.cases.find(report.scan_id)
        assert case
        try:
            status = link.send_c_store(build_report(case, report)).get("Status")
        except (ValueError, TypeError, RuntimeError) as error:  # its text may quote a tag
            return f"A report could not be written ({type(error).__name__}). Check the camera's DICOM tags."
        if status is None:
            return "The PACS did not answer a report. Check that it runs."
        if code_to_category(status) not in ("Success", "Warning"):
            return f"The PACS refused a report, with status {status:04X}. Its log will say why."
        self._store.reports.settle(report)
        return None
