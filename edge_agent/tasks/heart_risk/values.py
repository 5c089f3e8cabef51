"""The 13 clinical values: their headings, units and codes, which are the UCI Heart Disease data's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from edge_agent.errors import Rejected, Ungradable
from edge_agent.scans.table import plain

MOST_MISSING = 6
ESSENTIAL = ("age", "sex", "cp")

_UNKNOWN = {
    "",
    "?",
    "-",
    "–",
    "—",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "unknown",
    "missing",
    "-9",
    "-9.0",
}
_YES_NO = {0: "no|n|false", 1: "yes|y|true"}


@dataclass(frozen=True)
class Column:
    headings: str
    """Its other names, between bars; and likewise `units`, the usual one first."""
    units: str = ""
    span: tuple[float, float] = (0, 0)
    codes: Mapping[int, str] = field(default_factory=dict)
    """For a category: each code's names."""

    def read(self, text: str) -> float | None:
        """None where it cannot be this column's value."""
        if self.codes:
            named = {plain(name): code for code, names in self.codes.items() for name in names.split("|")}
            code = named.get(plain(text), to_number(text))
            return code if code in self.codes else None
        unit = "|".join(map(re.escape, self.units.split("|")))
        number = to_number(re.sub(rf"\s*({unit})$", "", text, flags=re.IGNORECASE))
        return number if number is not None and self.span[0] <= number <= self.span[1] else None

    def agrees_with(self, remark: str) -> bool:
        """Whether what a heading says in brackets is this column's own unit, or its own coding."""
        pairs = re.findall(r"(\d)\s*[=:]\s*([^,;/\d]+)", remark)
        if self.codes and pairs:
            return all(self.read(name.strip()) == int(code) for code, name in pairs)
        return not remark or plain(remark) in map(plain, self.units.split("|"))

    @property
    def expected(self) -> str:
        if self.codes:
            return ", ".join(f"{code} ({names.split('|')[0]})" for code, names in self.codes.items())
        return f"{self.span[0]:g} to {self.span[1]:g} {self.units.split('|')[0]}"


COLUMNS = {
    "age": Column("age years", "years|yrs|y", (18, 110)),
    "sex": Column("gender", "m/f", codes={0: "female|f|woman", 1: "male|m|man"}),
    "cp": Column(
        "chest pain type|chest pain",
        codes={
            1: "typical angina|typical|TA",
            2: "atypical angina|atypical|ATA",
            3: "non-anginal pain|non-anginal|NAP",
            4: "asymptomatic|ASY",
        },
    ),
    "trestbps": Column("resting bp|resting blood pressure|systolic bp|bp", "mmHg|mm Hg", (60, 260)),
    "chol": Column("cholesterol|serum cholesterol|total cholesterol", "mg/dL", (60, 800)),
    "fbs": Column("fasting bs|fasting blood sugar|fbs over 120", "> 120 mg/dL|y/n|yes/no", codes=_YES_NO),
    "restecg": Column(
        "resting ecg|ekg results",
        codes={
            0: "normal",
            1: "ST-T abnormality|ST-T wave abnormality|ST",
            2: "LV hypertrophy|left ventricular hypertrophy|LVH",
        },
    ),
    "thalach": Column("thalch|max hr|max heart rate|maximum heart rate", "bpm", (50, 230)),
    "exang": Column("exercise angina|exercise-induced angina", "y/n|yes/no", codes=_YES_NO),
    "oldpeak": Column("st depression", "mm", (-3, 8)),
    "slope": Column("st slope|slope of st", codes={1: "upsloping|up", 2: "flat", 3: "downsloping|down"}),
    "ca": Column("vessels|major vessels|number of vessels fluro", "vessels", (0, 3)),
    "thal": Column(
        "thallium",
        codes={3: "normal", 6: "fixed defect|fixed", 7: "reversible defect|reversible|reversable defect"},
    ),
}


def to_number(text: str) -> float | None:
    """No value here reaches a thousand, so a comma is a decimal point."""
    text = text.replace(",", ".").replace("−", "-")
    return (
        float(text) if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?", text) else None
    )


def read_values(cells: Mapping[str, str]) -> dict[str, float]:
    """The values that are known. No message quotes a cell, which could hold anything."""
    values, faults = {}, []
    for name, column in COLUMNS.items():
        text = cells.get(name, "")
        if text.casefold() in _UNKNOWN or (name == "chol" and to_number(text) == 0):
            continue
        value = column.read(text)
        if value is None or (name == "ca" and value % 1):
            faults.append(f"{name} must be {column.expected}")
        else:
            values[name] = float(value)
    if faults:
        raise Rejected(f"{'; '.join(faults)}. Check the value, its unit and its coding.")
    missing = [name for name in COLUMNS if name not in values]
    if len(missing) > MOST_MISSING or set(missing) & set(ESSENTIAL):
        raise Ungradable(
            f"Missing: {', '.join(missing)}. Give {', '.join(ESSENTIAL)} "
            f"and at least {len(COLUMNS) - MOST_MISSING} of the {len(COLUMNS)} values in all."
        )
    return values
