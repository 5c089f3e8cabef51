"""Whose scan it is, from its own tags and from what the site says."""

import logging

from edge_agent.result import Subject
from edge_agent.scans.finding import is_dicom
from edge_agent.wire.limits import check_text

log = logging.getLogger(__name__)


def identify(content: bytes, stated: Subject) -> Subject:
    """A DICOM file's tags, with their gaps filled from `stated`. Raises `Rejected` if they do not open."""
    if not is_dicom(content):
        return reconcile(Subject(), stated)
    from edge_agent.scans.dicom import open_dataset, subject_of

    return reconcile(subject_of(open_dataset(content, pixels=False)), stated)


def reconcile(tagged: Subject, stated: Subject) -> Subject:
    """What a scan says of itself, with its gaps filled from `stated`.

    Where the two name different patients or eyes, either may be the wrong one, so neither is taken: a scan
    with no patient waits for a person to assign it, but one under the wrong patient is never noticed.
    """
    eye = None if _differ(tagged.eye, stated.eye) else tagged.eye or stated.eye
    if _differ(tagged.patient_id, stated.patient_id):
        log.warning("A scan and its file name give different patients, so it has none.")
        return Subject(eye=eye)
    return Subject(
        patient_id=as_identifier(tagged.patient_id or stated.patient_id),
        accession=as_identifier(tagged.accession or stated.accession),
        eye=eye,
        study_uid=tagged.study_uid or stated.study_uid,
    )


def as_identifier(text: str | None) -> str | None:
    """None where it is blank, or the hub would refuse the whole result for it."""
    try:
        check_text("an identifier", text or "", required=True)
    except ValueError:
        return None
    return text


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one.casefold() != other.casefold())
