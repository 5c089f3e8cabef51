"""LOINC and SNOMED CT codes, and the words that go with them. What has no fitting code is only text."""

from dataclasses import dataclass, field
from typing import Any

from edge_agent.result import Outcome

Json = dict[str, Any]

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
UCUM = "http://unitsofmeasure.org"
HL7 = "http://terminology.hl7.org/CodeSystem"


def concept(text: str, *codings: tuple[str, str]) -> Json:
    """A coding has no display, because servers check that against their own edition's wording."""
    coded = {"coding": [{"system": system, "code": code} for system, code in codings]} if codings else {}
    return {**coded, "text": text}


@dataclass(frozen=True)
class Vocabulary:
    study: Json
    category: str
    findings: dict[str, Json]
    """By class."""
    caveat: str
    by_eye: dict[str | None, Json] = field(default_factory=dict)


_NOT_RULED_OUT = (
    "This does not rule out an infarct or other heart disease. Symptoms need clinical assessment."
)

VOCABULARIES = {
    "retina": Vocabulary(
        study=concept("Diabetic retinopathy screening", (SNOMED, "134395001")),
        category="imaging",
        findings={
            "no_retinopathy": concept("No apparent retinopathy", (LOINC, "LA18643-9")),
            "mild": concept(
                "Mild non-proliferative retinopathy", (LOINC, "LA18644-7"), (SNOMED, "312903003")
            ),
            "moderate": concept(
                "Moderate non-proliferative retinopathy", (LOINC, "LA18645-4"), (SNOMED, "312904009")
            ),
            "severe": concept(
                "Severe non-proliferative retinopathy", (LOINC, "LA18646-2"), (SNOMED, "312905005")
            ),
            "proliferative": concept("Proliferative retinopathy", (LOINC, "LA18648-8"), (SNOMED, "59276001")),
        },
        caveat="A patient's visit is routine only if each eye has a gradable photo and none is referable.",
        by_eye={
            "left": concept("Left eye diabetic retinopathy severity", (LOINC, "71490-7")),
            "right": concept("Right eye diabetic retinopathy severity", (LOINC, "71491-5")),
        },
    ),
    "ecg": Vocabulary(
        study=concept("Twelve-lead ECG screening", (LOINC, "11524-6")),
        category="procedure",
        findings={
            "normal": concept("No abnormality was flagged"),
            "abnormal": concept("Abnormal ECG", (SNOMED, "102594003")),
            "mi": concept("Pattern of myocardial infarction", (SNOMED, "22298006")),
            "post_mi": concept("Pattern of a previous myocardial infarction", (SNOMED, "1755008")),
        },
        caveat=_NOT_RULED_OUT,
    ),
    "cardiac-mri": Vocabulary(
        study=concept("Cardiac MRI screening", (LOINC, "24748-6")),
        category="imaging",
        findings={
            "normal": concept("No abnormality was flagged"),
            "dilated_cardiomyopathy": concept("Pattern of dilated cardiomyopathy", (SNOMED, "399020009")),
            "hypertrophic_cardiomyopathy": concept(
                "Pattern of hypertrophic cardiomyopathy", (SNOMED, "233873004")
            ),
            "previous_infarct": concept("Pattern of a previous myocardial infarction", (SNOMED, "1755008")),
            "abnormal_right_ventricle": concept("Abnormal right ventricle"),
        },
        caveat=_NOT_RULED_OUT,
    ),
    # An estimate of risk is not a finding of disease, so it gets no disorder's code.
    "heart-risk": Vocabulary(
        study=concept("Estimate of coronary disease among people sent for angiography"),
        category="survey",
        findings={
            "normal": concept("Estimate under the referral threshold"),
            "coronary_disease": concept("Estimate over the referral threshold"),
        },
        caveat=_NOT_RULED_OUT,
    ),
}

OTHER_DISEASE = concept("Another disease was seen")
MEASUREMENTS = {
    "lv_ef_percent": concept("Left ventricular ejection fraction", (LOINC, "10230-1")),
    "rv_ef_percent": concept("Right ventricular ejection fraction", (LOINC, "10231-9")),
}
UNITS = {
    "_percent": "%",
    "_ml": "mL",
    "_g": "g",
    "_mm": "mm",
    "_ml_per_m2": "mL/m2",
    "_g_per_m2": "g/m2",
    "_area_m2": "m2",
}
"""UCUM, by the end of a measurement's name."""

ACTIONS: dict[Outcome, str] = {
    "urgent": "Refer urgently.",
    "refer": "Refer.",
    "routine": "No referral was raised.",
    "retake": "No conclusion: repeat the scan.",
}
# A routine scan gets none: "normal" would claim more than a screen can.
INTERPRETATIONS: dict[Outcome, Json] = {
    "urgent": concept("Critical abnormal", (f"{HL7}/v3-ObservationInterpretation", "AA")),
    "refer": concept("Abnormal", (f"{HL7}/v3-ObservationInterpretation", "A")),
}
