"""What a gateway asks for, and what it gets."""

from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from typing import Any

from edge_agent.errors import DiascreenError
from edge_agent.reads import Case
from edge_agent.result import Outcome
from edge_agent.wire.reads import case_from_proto
from edge_agent.wire.results import outcome_to_proto
from edge_agent.wire.v1 import gateway_pb2 as pb


@dataclass(frozen=True, kw_only=True)
class Query:
    """Every field that is given must match, as things stand after reads and corrections."""

    site: str | None = None
    patient_id: str | None = None
    accession: str | None = None
    task: str | None = None
    outcome: Outcome | None = None
    since: datetime | None = None
    """Of the last change, by the hub's clock. A naive time is local."""
    until: datetime | None = None
    needs_action: bool = False
    to_review: bool = False

    def to_proto(self) -> pb.Filter:
        values: dict[str, Any] = asdict(self) | {"outcome": self.outcome and outcome_to_proto(self.outcome)}
        times = {name: values[name].astimezone(timezone.utc) for name in ("since", "until") if values[name]}
        return pb.Filter(**values | times)


@dataclass(frozen=True, kw_only=True)
class Record(Case):
    """A case as the hub holds it. Act on `outcome`: `result.outcome` is only the model's."""

    received_at: datetime
    changed_at: datetime
    corrected_by: str | None = None
    amended: bool = False
    """Whether the read or the patient has changed since the first read."""

    @classmethod
    def from_proto(cls, message: pb.Record) -> "Record":
        try:
            case = case_from_proto(message)
        except ValueError as error:
            raise DiascreenError(f"Cannot read a result ({error}). Upgrade Diascreen.") from error
        return cls(
            case.result,
            case.read,
            received_at=message.received_at.ToDatetime(timezone.utc),
            changed_at=message.changed_at.ToDatetime(timezone.utc),
            corrected_by=message.corrected_by or None,
            amended=message.amended,
        )

    def to_json(self) -> dict[str, Any]:
        values = super().to_json()
        del values["file"]
        times = {"received_at": self.received_at.isoformat(), "changed_at": self.changed_at.isoformat()}
        return values | times | {"corrected_by": self.corrected_by, "erased": False}


@dataclass(frozen=True)
class Erasure:
    """A scan that the hub has erased, and that a follower should erase too."""

    site: str
    scan_id: str
    changed_at: datetime

    @classmethod
    def from_proto(cls, message: pb.Record) -> "Erasure":
        return cls(message.result.site, message.result.scan_id, message.changed_at.ToDatetime(timezone.utc))

    def to_json(self) -> dict[str, Any]:
        values = asdict(self) | {"changed_at": self.changed_at.isoformat()}
        return values | {"erased": True, "reason": "The patient's records were erased."}
