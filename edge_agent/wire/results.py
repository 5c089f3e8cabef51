"""Results to messages and back. A result's `file` never travels."""

import math
from collections.abc import Mapping
from datetime import timedelta, timezone
from typing import Any

from google.protobuf.message import Message

from edge_agent.result import MAX_FEATURES, Eye, Outcome, Result, Status
from edge_agent.wire.limits import MAX_RESULT_BYTES, check_text
from edge_agent.wire.v1 import result_pb2 as pb

_REQUIRED = ("scan_id", "task", "model", "runtime")
_IDENTIFIERS = ("backbone_id", "patient_id", "accession", "study_uid", "site", "device")
_OPTIONAL = (*_IDENTIFIERS, "reason", "unfamiliarity", "features", "picked_for_review", "review_probability")
_FINDING = ("label", "probabilities", "grade", "referable", "referable_score")

_STATUSES: dict[int, Status] = {
    pb.STATUS_OK: "ok",
    pb.STATUS_UNGRADABLE: "ungradable",
    pb.STATUS_REJECTED: "rejected",
}
OUTCOMES: dict[int, Outcome] = {
    pb.OUTCOME_URGENT: "urgent",
    pb.OUTCOME_REFER: "refer",
    pb.OUTCOME_ROUTINE: "routine",
    pb.OUTCOME_RETAKE: "retake",
}
_OUTCOME_NUMBERS = {outcome: number for number, outcome in OUTCOMES.items()}
EYES: dict[int, Eye] = {pb.EYE_LEFT: "left", pb.EYE_RIGHT: "right"}


def outcome_to_proto(outcome: Outcome) -> "pb.Outcome.ValueType":
    return pb.Outcome.ValueType(_OUTCOME_NUMBERS[outcome])


def eye_to_proto(eye: Eye | None) -> "pb.Eye.ValueType":
    return pb.Eye.Value(f"EYE_{(eye or 'unspecified').upper()}")


def result_to_proto(result: Result) -> pb.Result:
    """A time in UTC is taken to be this machine's, and travels with its time zone."""
    message = pb.Result(
        **{name: getattr(result, name) for name in (*_REQUIRED, *_OPTIONAL, "measurements")},
        status=pb.Status.Value(f"STATUS_{result.status.upper()}"),
        outcome=outcome_to_proto(result.outcome),
        eye=eye_to_proto(result.eye),
    )
    if result.status == "ok":
        message.finding.CopyFrom(pb.Finding(**{name: getattr(result, name) for name in _FINDING}))
    if when := result.screened_at:
        message.screened_at.FromDatetime(when)
        offset = when.utcoffset() or when.astimezone().utcoffset() or timedelta()
        message.utc_offset_minutes = offset // timedelta(minutes=1)
    return message


def result_from_proto(message: pb.Result) -> Result:
    """Raises ValueError, quoting no value, if the message is incomplete or contradicts itself."""
    if message.status not in _STATUSES or message.outcome not in OUTCOMES:
        raise ValueError("the status or the outcome is missing or unknown")
    values = {name: getattr(message, name) for name in _REQUIRED}
    values |= {name: optional(message, name) for name in _OPTIONAL}
    if message.HasField("finding"):
        finding = message.finding
        values |= {
            "label": finding.label or None,
            "probabilities": _sorted(finding.probabilities),
            "grade": optional(finding, "grade"),
            "referable": finding.referable,
            "referable_score": finding.referable_score,
        }
    if message.HasField("screened_at"):
        zone = timezone(timedelta(minutes=message.utc_offset_minutes))
        try:
            values["screened_at"] = message.screened_at.ToDatetime(zone)
        except OverflowError as error:
            raise ValueError("the time is out of range") from error
    return Result(
        **values,
        status=_STATUSES[message.status],
        outcome=OUTCOMES[message.outcome],
        eye=EYES.get(message.eye),
        measurements=_sorted(message.measurements),
    )


def check_limits(message: pb.Result) -> None:
    """Raises ValueError, quoting no value, if a hub must not store the message."""
    if message.ByteSize() > MAX_RESULT_BYTES:
        raise ValueError(f"the result is over {MAX_RESULT_BYTES} bytes")
    for name in (*_REQUIRED, *_IDENTIFIERS):
        check_text(name, getattr(message, name), required=name in _REQUIRED)
    if len(message.features) % 2 or len(message.features) > 2 * MAX_FEATURES:
        raise ValueError(f"the features are not up to {MAX_FEATURES} float16 numbers")
    finding = message.finding
    shares = (finding.referable_score, message.review_probability, *finding.probabilities.values())
    if not all(0 <= share <= 1 + 1e-6 for share in shares):  # a sum of float32 numbers can pass 1
        raise ValueError("a probability is not between 0 and 1")
    if not all(map(math.isfinite, (message.unfamiliarity, *message.measurements.values()))):
        raise ValueError("a number is not finite")


def _sorted(numbers: Mapping[str, float]) -> dict[str, float] | None:
    return {name: numbers[name] for name in sorted(numbers)} if numbers else None


def optional(message: Message, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None
