"""A scan's finding as a DICOM Comprehensive SR, in the study of its image."""

from importlib.metadata import version

from highdicom import sr
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.sr.coding import Code
from pydicom.uid import UID, ComprehensiveSRStorage, generate_uid

from edge_agent.errors import Rejected
from edge_agent.reads import Case
from edge_agent.scans.dicom import open_dataset, rejecting_damage
from edge_agent.scans.series import first_dicom
from edge_agent.store.reports import Evidence, Report
from edge_agent.tasks import TASKS
from edge_agent.wording import NOT_A_DEVICE, OUTCOMES, action, in_words, measurements_in_words

_IMAGE = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_STUDY = (
    "PatientID",
    "IssuerOfPatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "StudyDescription",
    "ReferringPhysicianName",
)
_LONGEST_VALUE = 255

_TITLE = Code("18748-4", "LN", "Diagnostic Imaging Report")
_SOURCE = Code("121112", "DCM", "Source of Measurement")
_LATERALITY = Code("272741003", "SCT", "Laterality")
_SIDES = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}
_FINDING = Code("121071", "DCM", "Finding")
_CONCLUSION = Code("121077", "DCM", "Conclusion")
_RECOMMENDATION = Code("121075", "DCM", "Recommendation")
_COMMENT = Code("121106", "DCM", "Comment")
_ALGORITHM = Code("111001", "DCM", "Algorithm Name")
_VERSION = Code("111003", "DCM", "Algorithm Version")


def evidence_of(content: bytes) -> Evidence | None:
    """None unless the scan is DICOM that names a study, series and image for a report to point to."""
    try:
        with rejecting_damage():
            image = open_dataset(first_dicom(content), pixels=False)
            tags = {keyword: str(image.get(keyword) or "")[:_LONGEST_VALUE] for keyword in (*_IMAGE, *_STUDY)}
    except Rejected:
        return None
    return tags if all(tags[keyword] for keyword in _IMAGE) else None


def build_report(case: Case, report: Report) -> Dataset:
    """Each revision has one UID however often it is sent, and names the revision that it replaces."""
    tags = report.evidence
    image = _with_tags(Dataset(), dict.fromkeys(_STUDY, "") | {keyword: tags[keyword] for keyword in _IMAGE})
    series = _uid(report, "series")
    root = sr.ContainerContentItem(_TITLE)
    root.ContentSequence = sr.ContentSequence(_content(case, tags))
    earlier = Dataset()
    earlier.StudyInstanceUID, earlier.SeriesInstanceUID = image.StudyInstanceUID, series
    earlier.SOPClassUID, earlier.SOPInstanceUID = ComprehensiveSRStorage, _uid(report, report.sent)
    document = sr.ComprehensiveSR(
        evidence=[image],
        content=root,
        series_instance_uid=series,
        series_number=900,
        sop_instance_uid=_uid(report, report.revision),
        instance_number=report.revision,
        manufacturer="Diascreen",
        series_description="Diascreen screening result",
        software_versions=version("diascreen"),
        specific_character_set="ISO_IR 192",
        is_complete=True,
        is_final=case.read is not None,
        previous_versions=[earlier] if report.sent else None,
    )
    # Only now, since highdicom refuses the invalid dates and names that real archives hold.
    return _with_tags(document, {keyword: tags[keyword] for keyword in _STUDY})


def _content(case: Case, tags: Evidence) -> list[sr.ContentItem]:
    result, contains = case.result, sr.RelationshipTypeValues.CONTAINS
    items: list[sr.ContentItem] = [
        sr.ImageContentItem(_SOURCE, tags["SOPClassUID"], tags["SOPInstanceUID"], relationship_type=contains)
    ]
    filed_under = tags["PatientID"].strip(" \0")
    if filed_under and filed_under != result.patient_id:
        doubt = "is not" if result.patient_id else "may not be"
        texts = [(_CONCLUSION, f"No result: the image {doubt} of this patient. Disregard any earlier one.")]
    else:
        if result.eye:
            items.append(sr.CodeContentItem(_LATERALITY, _SIDES[result.eye], relationship_type=contains))
        grade = "" if case.grade is None else f" (grade {case.grade})"
        basis = f"Second read by {case.read.reader}." if case.read else "Automatic; not read by a person."
        task, measured = result.task, measurements_in_words(result.measurements if case.label else None)
        texts = [
            (_FINDING, f"{in_words(task)}: {in_words(case.label, task)}{grade}"),
            *((_FINDING, f"{name}: {value}") for name, value in measured.items()),
            (_CONCLUSION, f"{OUTCOMES[case.outcome]}, for this scan alone."),
            (_RECOMMENDATION, " ".join(filter(None, (action(case.outcome, task), case.to_json()["reason"])))),
            (_COMMENT, " ".join(filter(None, (basis, TASKS[task].caveat, NOT_A_DEVICE)))),
            (_ALGORITHM, "Diascreen"),
            (_VERSION, result.model),
        ]
    return items + [sr.TextContentItem(name, text, relationship_type=contains) for name, text in texts]


def _with_tags(dataset: Dataset, tags: Evidence) -> Dataset:
    for keyword, value in tags.items():
        dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE))
    return dataset


def _uid(report: Report, part: object) -> UID:
    return generate_uid(entropy_srcs=[report.scan_id, report.evidence["SOPInstanceUID"], str(part)])
