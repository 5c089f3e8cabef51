"""Second reads, corrections and status reports to messages and back.

Each direction raises ValueError, quoting no value, for what a hub would refuse.
"""

from dataclasses import asdict
from datetime import timezone

from google.protobuf.message import Message

from edge_agent.reads import Case, Correction, RunningModel, SecondRead, StatusReport
from edge_agent.wire.limits import MAX_RESULT_BYTES, check_text
from edge_agent.wire.results import EYES, eye_to_proto, optional, result_from_proto
from edge_agent.wire.v1 import reads_pb2 as pb
from edge_agent.wire.v1 import uplink_pb2
from edge_agent.wire.v1.gateway_pb2 import Record

_READ = ("scan_id", "task", "label", "reader")


def read_to_proto(read: SecondRead) -> pb.SecondRead:
    message = pb.SecondRead(**asdict(read))
    _check(message, _READ)
    return message


def read_from_proto(message: pb.SecondRead) -> SecondRead:
    _check(message, _READ)
    return SecondRead(
        **{name: getattr(message, name) for name in _READ},
        read_at=message.read_at.ToDatetime(timezone.utc) if message.HasField("read_at") else None,
    )


def correction_to_proto(correction: Correction) -> pb.Correction:
    values = asdict(correction)
    message = pb.Correction(eye=eye_to_proto(values.pop("eye")), **values)
    correction_from_proto(message)
    return message


def correction_from_proto(message: pb.Correction) -> Correction:
    _check(message, ("scan_id", "author"), ("patient_id", "accession"))
    return Correction(
        scan_id=message.scan_id,
        patient_id=message.patient_id or None,
        accession=message.accession or None,
        eye=EYES.get(message.eye),
        author=message.author,
    )


def case_from_proto(record: Record) -> Case:
    read = read_from_proto(record.read) if record.HasField("read") else None
    return Case(result_from_proto(record.result), read)


def status_to_proto(report: StatusReport) -> uplink_pb2.StatusReport:
    return uplink_pb2.StatusReport(**asdict(report))


def status_from_proto(message: uplink_pb2.StatusReport) -> StatusReport:
    _check(message, (), ("software_version",))
    return StatusReport(
        software_version=message.software_version,
        pending=message.pending,
        refused=message.refused,
        models={
            task: RunningModel(model=one.model, runtime=one.runtime, release=optional(one, "release"))
            for task, one in sorted(message.models.items())
        },
    )


def _check(message: Message, required: tuple[str, ...], others: tuple[str, ...] = ()) -> None:
    for name in (*required, *others):
        check_text(name, getattr(message, name), required=name in required)
    if message.ByteSize() > MAX_RESULT_BYTES:
        raise ValueError(f"the item is over {MAX_RESULT_BYTES} bytes")
