"""Whose scan a file is, according to the site's pattern."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePath

from edge_agent.errors import DiascreenError
from edge_agent.intake.routing import task_of_folder
from edge_agent.result import Eye, Subject

GROUPS = ("patient_id", "eye", "accession")
EXAMPLE = "'(?P<patient_id>[^/_]+)_(?P<eye>left|right)'"
EYES: dict[str, Eye] = {
    **dict.fromkeys(("l", "le", "lt", "left", "os"), "left"),
    **dict.fromkeys(("r", "re", "rt", "right", "od"), "right"),
}


class PathPattern:
    def __init__(self, expression: str) -> None:
        try:
            self._pattern = re.compile(expression)
        except (re.error, OverflowError, RecursionError) as error:
            raise DiascreenError(
                f"The pattern is not a regular expression: {error}. One that is: {EXAMPLE}"
            ) from error
        unknown = [name for name in self._pattern.groupindex if name not in GROUPS]
        if unknown or not self._pattern.groupindex:
            fault = f"a group named {unknown[0]!r}" if unknown else "no named group"
            raise DiascreenError(
                f"The pattern has {fault}. Name its groups {', '.join(GROUPS)}, as in {EXAMPLE}"
            )

    def subject(self, path: PurePath) -> Subject:
        """`path` is relative to the watched folder. Neither that nor a task's folder becomes a patient."""
        parts = os.fsencode(path).decode(errors="backslashreplace").split("/")
        routing = [number < len(parts) - 1 and task_of_folder(part) for number, part in enumerate(parts)]
        match = self._search(parts)
        if any(routing) and (not match or any(routing[part] for part in _parts_in(match))):
            match = self._search([part for part, task in zip(parts, routing, strict=True) if not task])
        found = {name: value.strip() for name, value in match.groupdict("").items()} if match else {}
        return Subject(
            patient_id=found.get("patient_id") or None,
            accession=found.get("accession") or None,
            eye=EYES.get(found.get("eye", "").lower()),
        )

    def _search(self, parts: list[str]) -> re.Match[str] | None:
        # A pattern may mark the start of a name with either ^ or /.
        text = "/".join(parts)
        return self._pattern.search(text) or self._pattern.search(f"/{text}")


def _parts_in(match: re.Match[str]) -> Iterator[int]:
    """The parts of the path from which the named groups take anything."""
    for name, value in match.groupdict().items():
        if value:
            first, last = (match.string.count("/", 1, at) for at in (match.start(name), match.end(name) - 1))
            yield from range(first, last + 1)
