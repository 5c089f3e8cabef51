"""Renewing the certificate. The key stays, so renewal replaces one file and cannot be cut in half."""

import logging
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from threading import Event

import grpc
from cryptography import x509

from edge_agent.errors import DiascreenError
from edge_agent.files import write_atomically
from edge_agent.identity.credentials import CERTIFICATE, Identity
from edge_agent.identity.tls import check_dates, explain_failure
from edge_agent.wire.v1.enrolment_pb2 import RenewRequest
from edge_agent.wire.v1.enrolment_pb2_grpc import EnrolmentStub

log = logging.getLogger(__name__)

RENEW_WITHIN = timedelta(days=335)
"""Of a certificate's year. It is renewed monthly, so a device can be off for eleven months."""
TIMEOUT_SECONDS = 30
CHECK_SECONDS = 3600
RETRY_SECONDS = 60


def renew(identity: Identity, stop: Event | None = None) -> None:
    """Take the hub's newest certificate. The hub says when one is due: this machine's clock may be wrong."""
    with identity.channel() as channel:
        call = EnrolmentStub(channel).Renew.future(RenewRequest(), timeout=TIMEOUT_SECONDS)
        while stop and not call.done():
            if stop.wait(0.1):
                return
        try:
            newest = call.result().certificate
        except grpc.RpcError as error:
            raise explain_failure(error, identity.address) from error
    offered, held = x509.load_pem_x509_certificate(newest), identity.certificate
    # The home may have been enrolled anew, with another key, while the hub was answering.
    if offered != held and offered.public_key() == held.public_key():
        # One from a hub whose clock ran ahead would shut this member out until its first day.
        check_dates(offered, "the hub's new certificate")
        write_atomically(identity.folder / CERTIFICATE, newest)
        log.info("Renewed the certificate, until %s.", identity.certificate.not_valid_after_utc.date())


def keep_renewed(home: Path, stop: Event) -> None:
    """Run until `stop` is set, enrolled yet or not. A link takes the new certificate when it reconnects."""
    while not stop.is_set():
        pause = RETRY_SECONDS
        with suppress(DiascreenError, OSError):  # the links meet the same faults, and report them
            renew(Identity(home), stop)
            pause = CHECK_SECONDS
        stop.wait(pause)
