"""diascreen.v1.Enrolment."""

import logging

from cloud_trainer.hub.certificates import INVITEE
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.invites import admit
from cloud_trainer.hub.members import renew
from cloud_trainer.hub.services.calls import Context, caller, work
from edge_agent.wire.v1.enrolment_pb2 import EnrollRequest, EnrollResponse, RenewRequest
from edge_agent.wire.v1.enrolment_pb2_grpc import EnrolmentServicer

log = logging.getLogger(__name__)


class Enrolment(EnrolmentServicer):
    def __init__(self, hub: Hub, mqtt_port: int) -> None:
        self._hub = hub
        self._mqtt_port = mqtt_port

    async def Enroll(self, request: EnrollRequest, context: Context) -> EnrollResponse:
        invitee = await caller(self._hub, context, INVITEE)
        former = request.name.replace("\0", "")  # PostgreSQL cannot look up a NUL
        certificate = await work(context, admit, self._hub, invitee.name, request.signing_request, former)
        log.info("Used the token of %s.", invitee.name)
        return self._answer(certificate)

    async def Renew(self, request: RenewRequest, context: Context) -> EnrollResponse:
        member = await caller(self._hub, context, "device", "gateway")
        return self._answer(await work(context, renew, self._hub, member))

    def _answer(self, certificate: bytes) -> EnrollResponse:
        return EnrollResponse(
            certificate=certificate,
            release_key=self._hub.keys.release_key.public_key().public_bytes_raw(),
            mqtt_port=self._mqtt_port,
        )
