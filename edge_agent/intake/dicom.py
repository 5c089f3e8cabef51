"""The DICOM listener: C-ECHO, and a C-STORE that succeeds only once the instance is on disk."""

import logging
import socket
import sys
from collections.abc import Sequence
from ipaddress import IPv4Address
from socketserver import BaseServer
from threading import Event, Thread
from typing import Any, cast
from weakref import WeakKeyDictionary

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.pdu_primitives import A_RELEASE
from pynetdicom.transport import ThreadedAssociationServer

from edge_agent.desk import Desk
from edge_agent.errors import DiascreenError
from edge_agent.intake.routing import USUAL_TASK
from edge_agent.intake.studies import Studies
from edge_agent.result import Subject
from edge_agent.scans import MAX_FILE_BYTES
from edge_agent.scans.dicom import TRANSFER_SYNTAXES
from edge_agent.scans.kinds import kind_of
from edge_agent.settings import Caller
from edge_agent.tasks import task_for

log = logging.getLogger(__name__)
logging.getLogger("pynetdicom").propagate = False  # it logs UIDs, and whole datasets

STORAGE_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
)
VERIFICATION = "1.2.840.10008.1.1"
MAX_ASSOCIATIONS = 10
MAX_PDU_BYTES = 2**20
IDLE_SECONDS = 60

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000


class DicomListener:
    """Listens on loopback, or on `network_address` for `callers` alone. It answers to any called AE title."""

    def __init__(
        self, desk: Desk, port: int, callers: Sequence[Caller] = (), network_address: str = "0.0.0.0"
    ) -> None:
        self._desk = desk
        self._studies = Studies(desk)
        self._refused: WeakKeyDictionary[Thread, set[object]] = WeakKeyDictionary()
        """The instances that each association has failed to deliver."""
        self._entity = entity = AE()
        entity.maximum_associations = MAX_ASSOCIATIONS
        entity.maximum_pdu_size = MAX_PDU_BYTES // 8
        entity.network_timeout = IDLE_SECONDS
        entity.add_supported_context(VERIFICATION)
        for storage in STORAGE_CLASSES:
            entity.add_supported_context(storage, TRANSFER_SYNTAXES)
        handlers: Any = [
            (evt.EVT_CONN_OPEN, _Ration),
            (evt.EVT_CONN_CLOSE, _release_probe),
            (evt.EVT_REQUESTED, self._check_title),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_ACSE_RECV, self._finish),  # unlike EVT_RELEASED, before the sender gets its answer
        ]
        address = (network_address if callers else "127.0.0.1", port)
        try:
            server = entity.make_server(address, evt_handlers=handlers, server_class=_Server)
        except OSError as error:
            raise DiascreenError(
                f"Cannot listen for DICOM on port {port}: {error.strerror}. Give another --dicom-port."
            ) from error
        assert isinstance(server, _Server)
        self._server = server
        server.callers = callers or [Caller.parse("127.0.0.0/8")]
        self.address = f"{address[0]}:{server.server_address[1]}"

    def run(self, stop: Event) -> None:
        Thread(target=self._server.serve_forever, name="dicom").start()
        try:
            self._studies.run(stop)
        finally:
            self._close()

    def _close(self) -> None:
        BaseServer.shutdown(self._server)  # pynetdicom's own is only for a server that it started
        self._server.server_close()
        for association in self._entity.active_associations:
            may_hold_a_scan = association.is_established
            if link := association.dul.socket:
                link.close()  # an abort would wait for a peer that has stalled
            if may_hold_a_scan:
                association.join(10)

    def _check_title(self, event: evt.Event) -> None:
        peer: Any = event.assoc.requestor
        if not {None, peer.primitive.calling_ae_title} & self._server.titles(peer.address):
            log.warning("Refused a DICOM caller at %s, whose AE title is not in dicom_callers.", peer.address)
            event.assoc.acse.send_reject(1, 1, 3)  # for good, by the user: calling AE title not recognised
            event.assoc.kill()

    def _store(self, event: evt.Event) -> Dataset:
        request: Any = event.request
        refused, instance = self._refused.setdefault(event.assoc, set()), request.AffectedSOPInstanceUID
        try:
            with request.DataSet:  # closing it frees a second copy
                content = event.encoded_dataset()
            status = self._take(content, event.assoc)
        except Exception as error:  # pynetdicom would swallow it, and call the scan unreadable
            cause = str(error) if isinstance(error, DiascreenError) else f"{type(error).__name__}."
            log.error("A DICOM scan was not taken, so its sender must try again: %s", cause)
            status = _status(OUT_OF_RESOURCES, cause)
        (refused.discard if status.Status == SUCCESS else refused.add)(instance)
        return status

    def _take(self, content: bytes, sender: Thread) -> Dataset:
        kind = kind_of(content)
        if kind.group:
            self._studies.hold(kind.key, content, sender)
            return _status(SUCCESS)
        result = self._desk.commit(self._desk.screen(content, Subject(), task_for(kind) or USUAL_TASK))
        return _status(CANNOT_UNDERSTAND, result.reason) if result.status == "rejected" else _status(SUCCESS)

    def _finish(self, event: Any) -> None:
        if isinstance(event.primitive, A_RELEASE) and not self._refused.get(event.assoc):
            self._studies.finish(event.assoc)


class _Server(ThreadedAssociationServer):
    callers: Sequence[Caller] = ()

    def titles(self, address: str) -> set[str | None]:
        """The AE titles that may call from an address. None stands for any."""
        return {caller.title for caller in self.callers if IPv4Address(address) in caller.network}

    def verify_request(self, request: object, client_address: Any) -> bool:
        if not (allowed := bool(self.titles(client_address[0]))):
            log.warning("Refused a DICOM caller at %s, which is not in dicom_callers.", client_address[0])
        return allowed


class _Ration:
    """Drops a connection that stalls or sends too much. pynetdicom would wait, and read, without end."""

    def __init__(self, event: evt.Event) -> None:
        link: Any = event.assoc.dul.socket
        link.socket.settimeout(IDLE_SECONDS)
        link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._receive, link.recv = link.recv, self._rationed
        self._socket, self._association = link.socket, event.assoc
        self._received = 0
        event.assoc.bind(evt.EVT_DIMSE_SENT, self._answered)

    def _rationed(self, size: int) -> Any:
        self._received += size
        if size > MAX_PDU_BYTES or self._received > MAX_FILE_BYTES + MAX_PDU_BYTES:
            log.warning("Dropped a DICOM sender that passed the limit of %d MB.", MAX_FILE_BYTES >> 20)
            self._association.dimse.message = None  # or it would stay until the garbage is collected
            raise OSError("too large")
        if sys.platform == "linux":  # many senders hold back an image until its command is acknowledged
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return self._receive(size)

    def _answered(self, _: evt.Event) -> None:
        self._received = 0
        self._association.dul._idle_timer.restart()  # the sender was not silent: it waited for us


def _release_probe(event: evt.Event) -> None:
    """A check of the port connects and closes. pynetdicom would keep its place among the associations."""
    if event.assoc.requestor.primitive is None:
        event.assoc.dul.to_user_queue.put(cast(Any, None))


def _status(code: int, comment: str | None = None) -> Dataset:
    status = Dataset()
    status.Status = code
    if comment:
        status.ErrorComment = comment.encode("ascii", "replace").decode().replace("\\", "/")[:64]
    return status
