"""Settings: read from a TOML file, overridden by flags, and checked."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from edge_agent.errors import DiascreenError


class Settings(BaseModel):
    """The base of every group of settings. A mistyped name is an error that suggests the right one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                close = difflib.get_close_matches(name.lower(), cls.model_fields, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(cls.model_fields)}."
                raise ValueError(f"there is no setting {name!r}. {hint}")
        return given


S = TypeVar("S", bound=Settings)


def load_settings(kind: type[S], file: Path | None, **flags: object) -> S:
    """Read `file` if it exists; each flag that is not None overrides it."""
    saved = {}
    if file and file.exists():
        try:
            saved = tomli.loads(file.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise DiascreenError(
                f"{file} is not valid UTF-8 TOML: {error}. Write each setting as name = value, with text in "
                "straight single quotes."
            ) from error
    try:
        return kind.model_validate(saved | {name: flag for name, flag in flags.items() if flag is not None})
    except ValidationError as error:
        raise DiascreenError(f"Bad settings{f' ({file})' if saved else ''}: {explain(error)}") from error


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the values, which may identify a patient."""
    return "; ".join(
        ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
        for problem in error.errors()
    )
