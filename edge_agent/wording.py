"""A finding in a clinic's words, for the operator's page and the PACS."""

from collections.abc import Mapping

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
_TASK_ACTIONS = {
    ("ecg", "routine"): "No referral from this ECG. It does not rule out a heart attack.",
    ("ecg", "urgent"): "A clinician must see this patient now.",
    ("cardiac-mri", "routine"): "No referral from this scan. It does not rule out an infarct.",
    ("cardiac-mri", "retake"): "No result from this series.",
    ("heart-risk", "routine"): "No referral from these values. They do not rule disease out.",
    ("heart-risk", "retake"): "No result. Correct the values, and send them again.",
}
_TASK_NAMES = {
    ("ecg", "normal"): "No abnormality was flagged",
    ("ecg", "abnormal"): "Abnormal ECG",
    ("cardiac-mri", "normal"): "No abnormality was flagged",
    ("heart-risk", "normal"): "Coronary disease less likely",
    ("heart-risk", "coronary_disease"): "Coronary disease more likely",
}
_NAMES = {
    "retina": "Retina",
    "ecg": "ECG",
    "cardiac-mri": "Cardiac MRI",
    "heart-risk": "Coronary estimate before angiography",
    "mild": "Mild retinopathy",
    "moderate": "Moderate retinopathy",
    "severe": "Severe retinopathy",
    "proliferative": "Proliferative retinopathy",
    "mi": "Pattern of myocardial infarction",
    "post_mi": "Pattern of a past myocardial infarction",
    "ungradable": "Cannot be graded",
}
_MEASUREMENTS = {
    "lv_ef_percent": ("LV ejection fraction", "%"),
    "lv_edv_ml": ("LV end-diastolic volume", "mL"),
    "lv_esv_ml": ("LV end-systolic volume", "mL"),
    "lv_mass_g": ("LV mass", "g"),
    "rv_ef_percent": ("RV ejection fraction", "%"),
    "rv_edv_ml": ("RV end-diastolic volume", "mL"),
    "rv_esv_ml": ("RV end-systolic volume", "mL"),
    "wall_ed_mean_mm": ("Mean wall, end-diastole", "mm"),
    "wall_ed_max_mm": ("Thickest wall, end-diastole", "mm"),
    "wall_es_mean_mm": ("Mean wall, end-systole", "mm"),
    "body_area_m2": ("Body surface area", "m²"),
}


def in_words(name: str | None, task: str = "") -> str:
    """The name of a task, or of a task's label. A scan with no label could not be graded."""
    name = name or "ungradable"
    known = _TASK_NAMES.get((task, name)) or _NAMES.get(name)
    return known or name.replace("_", " ").replace("-", " ").capitalize()


def action(outcome: Outcome, task: str) -> str:
    return _TASK_ACTIONS.get((task, outcome), ACTIONS[outcome])


def measurements_in_words(measured: Mapping[str, float] | None) -> dict[str, str]:
    """Those that a report gives, in its order, each with its unit and any value for the body's size."""
    words = {}
    for name, (title, unit) in _MEASUREMENTS.items():
        if measured and name in measured:
            places = {"mm": 1, "m²": 2}.get(unit, 0)
            words[title] = f"{measured[name]:.{places}f} {unit}"
            if indexed := measured.get(f"{name}_per_m2"):
                words[title] += f" ({indexed:.0f} {unit}/m²)"
    return words
