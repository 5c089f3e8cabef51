"""Transaction bundles. A scan's resources keep their IDs, so sending one again updates it in place."""

import uuid
from collections.abc import Sequence
from typing import cast
from urllib.parse import quote

from edge_agent.errors import DiascreenError
from edge_agent.gateway.fhir import codes
from edge_agent.gateway.fhir.codes import HL7, Json, concept
from edge_agent.gateway.records import Erasure, Record
from edge_agent.reads import OTHER_DISEASE
from edge_agent.result import Result
from edge_agent.visits import Visit, visit_key

PATIENT_SYSTEM = "urn:diascreen:{site}:patient"
_UNREAD = "Automated screening result, not confirmed by a second read."


def to_fhir(subject: Record | Visit | Erasure, patient_system: str = PATIENT_SYSTEM) -> Json:
    """A DiagnosticReport and its Observations, or their deletion. `patient_system` may hold `{site}`."""
    if isinstance(subject, Erasure):
        kinds = ("DiagnosticReport", "Observation")
        urls = (f"{kind}/{_id(kind, subject.site, subject.scan_id)}" for kind in kinds)
        entries: list[Json] = [{"request": {"method": "DELETE", "url": url}} for url in urls]
    else:
        records = cast(Sequence[Record], subject.cases) if isinstance(subject, Visit) else [subject]
        observations = [_observation(record, patient_system) for record in records]
        resources = [_report(subject, records, observations, patient_system), *observations]
        entries = [
            {"fullUrl": _urn(one), "resource": one, "request": {"method": "PUT", "url": _url(one)}}
            for one in resources
        ]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def _report(
    subject: Record | Visit, records: Sequence[Record], observations: list[Json], system: str
) -> Json:
    result, statuses = records[0].result, {observation["status"] for observation in observations}
    status = next(one for one in ("preliminary", "amended", "final") if one in statuses)
    findings = [
        finding for observation in observations if (finding := observation.get("valueCodeableConcept"))
    ]
    findings = list({finding["text"]: finding for finding in findings}.values())
    words = [
        codes.ACTIONS[subject.outcome],
        *(f"{finding['text']}." for finding in findings),
        subject.to_json()["reason"],
        _UNREAD if status == "preliminary" else None,
        _vocabulary(result).caveat,
    ]
    key = ["visit", visit_key(result)] if isinstance(subject, Visit) else [result.site, result.scan_id]
    return _present(
        resourceType="DiagnosticReport",
        id=_id("DiagnosticReport", *key),
        status=status,
        code=_vocabulary(result).study,
        **_whose(result, system),
        issued=max(record.changed_at for record in records).isoformat(),
        resultsInterpreter=[{"display": name} for name in sorted({r.read.reader for r in records if r.read})],
        result=[{"reference": _urn(observation)} for observation in observations],
        conclusion=" ".join(filter(None, words)),
        # One good eye must not stand as the conclusion of a visit that lacks the other.
        conclusionCode=None if subject.outcome == "retake" else findings,
    )


def _observation(record: Record, system: str) -> Json:
    result, read, vocabulary = record.result, record.read, _vocabulary(record.result)
    finding = absent = None
    if record.label:
        finding = (
            codes.OTHER_DISEASE if record.label == OTHER_DISEASE else vocabulary.findings.get(record.label)
        )
        finding = finding or concept(record.label)
    else:
        absent = concept(record.to_json()["reason"], (f"{HL7}/data-absent-reason", "error"))
    interpretation = codes.INTERPRETATIONS.get(record.outcome)
    measurements = (result.measurements or {}) if finding else {}
    return _present(
        resourceType="Observation",
        id=_id("Observation", result.site, result.scan_id),
        identifier=[{"system": f"urn:diascreen:{quote(result.site or '')}:scan", "value": result.scan_id}],
        status=("amended" if record.amended else "final") if read else "preliminary",
        category=[concept(vocabulary.category, (f"{HL7}/observation-category", vocabulary.category))],
        code=vocabulary.by_eye.get(result.eye, vocabulary.study),
        **_whose(result, system),
        issued=record.changed_at.isoformat(),
        performer=read and [{"display": read.reader}],
        valueCodeableConcept=finding,
        dataAbsentReason=absent,
        interpretation=interpretation and [interpretation],
        note=[{"text": vocabulary.caveat}],
        device={"display": f"Diascreen {result.model}"},
        component=[_measurement(name, value) for name, value in measurements.items()],
    )


def _whose(result: Result, system: str) -> Json:
    """The patient is named by identifier: the hub does not know a server's IDs."""
    patient = {"system": system.replace("{site}", quote(result.site or "")), "value": result.patient_id}
    order = {"type": concept("Accession", (f"{HL7}/v2-0203", "ACSN")), "value": result.accession}
    return {
        "subject": result.patient_id and {"type": "Patient", "identifier": patient},
        "basedOn": result.accession and [{"type": "ServiceRequest", "identifier": order}],
        "effectiveDateTime": result.screened_at and result.screened_at.isoformat(),
    }


def _measurement(name: str, value: float) -> Json:
    unit = next((unit for ending, unit in codes.UNITS.items() if name.endswith(ending)), None)
    quantity = _present(unit=unit, system=unit and codes.UCUM, code=unit) | {"value": value}
    return {"code": codes.MEASUREMENTS.get(name, concept(name)), "valueQuantity": quantity}


def _vocabulary(result: Result) -> codes.Vocabulary:
    if result.task not in codes.VOCABULARIES:
        raise DiascreenError(f"There are no FHIR codes for the task {result.task!r}. Upgrade Diascreen.")
    return codes.VOCABULARIES[result.task]


def _id(*key: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"urn:diascreen:{key!a}"))


def _urn(resource: Json) -> str:
    """A bundle's entries need absolute names, by which they refer to each other. A server rewrites those."""
    return f"urn:uuid:{resource['id']}"


def _url(resource: Json) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def _present(**values: object) -> Json:
    """FHIR allows no null and nothing empty."""
    return {name: value for name, value in values.items() if value}
