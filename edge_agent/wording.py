"""A finding in a clinic's words, for the operator's page and the PACS."""

from edge_agent.result import Outcome

NOT_A_DEVICE = "Diascreen is decision support for research and pilots, not a cleared medical device."

OUTCOMES: dict[Outcome, str] = {
    "urgent": "Urgent",
    "refer": "Refer",
    "routine": "Routine",
    "retake": "Retake",
}
ACTIONS: dict[Outcome, str] = {
    "urgent": "A specialist must see this patient without delay.",
    "refer": "A specialist should see this patient.",
    "routine": "No referral. Screen again at the usual interval.",
    "retake": "No result. Take the scan again.",
}
_NAMES = {
    "retina": "Retina",
    "ecg": "ECG",
    "cardiac-mri": "Cardiac MRI",
    "mild": "Mild retinopathy",
    "moderate": "Moderate retinopathy",
    "severe": "Severe retinopathy",
    "proliferative": "Proliferative retinopathy",
    "mi": "Myocardial infarction",
    "post_mi": "Past myocardial infarction",
    "ungradable": "Cannot be graded",
}


def in_words(name: str | None) -> str:
    """The name of a task or a label. A scan with no label could not be graded."""
    name = name or "ungradable"
    return _NAMES.get(name) or name.replace("_", " ").replace("-", " ").capitalize()
