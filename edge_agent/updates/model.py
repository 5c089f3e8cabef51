"""One task's model: the one given, else the site's release, else the fleet's, else the starter, if any."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import RLock

from edge_agent.bundle import Bundle
from edge_agent.bundle.archive import starters
from edge_agent.bundle.signature import Release
from edge_agent.errors import BundleError
from edge_agent.files import write_atomically
from edge_agent.identity import Identity
from edge_agent.screener import Screener
from edge_agent.updates.fuse import Fuse, FusedScreener
from edge_agent.updates.parts import Parts
from edge_agent.updates.standing import Standing, Statement, read_standing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InUse:
    screener: Screener
    release: Release | None = None
    """None for the starter, or a model that was given."""


class CurrentModel:
    """What is on disk decides, so an agent takes up what `edge-agent install` puts there."""

    def __init__(
        self,
        home: Path,
        task: str,
        identity: Callable[[], Identity | None],
        runtime: str,
        given: Bundle | None,
    ) -> None:
        self.task, self.given = task, given
        self.folder = home / "models" / task
        self.parts = Parts(self.folder / "parts")
        self.loaded: InUse | None = None
        self._file = self.folder / "releases.json"
        self._identity, self._runtime, self._cache = identity, runtime, home / "engines"
        self._lock = RLock()
        self._damaged: set[int] = set()
        self._fuses: dict[int, Fuse] = {}

    def standing(self) -> Standing:
        return read_standing(self._file, self._identity())

    def chosen(self) -> Statement | None:
        """The release to run. One that crashes or is damaged gives way to the one before it."""
        for statement in [] if self.given else self.standing().installed:
            number = statement.release.number
            if number not in self._damaged and not self.fuse(number).blown:
                return statement
        return None

    def exists(self) -> bool:
        return bool(self.given or self.chosen() or self.task in starters())

    def bundle(self) -> Bundle | None:
        """Without running it."""
        while statement := self.chosen():
            try:
                return self.parts.assemble(statement.release)
            except BundleError as error:
                self._set_aside(statement.release, error)
        return self.given or (Bundle.open(self.task) if self.task in starters() else None)

    def in_use(self) -> InUse | None:
        """Loads it if need be. A scan under way finishes on the screener that it began with."""
        with self._lock:
            while True:
                release = statement.release if (statement := self.chosen()) else None
                if self.loaded and self.loaded.release == release:
                    return self.loaded
                if not release:
                    bundle = self.bundle()
                    self.loaded = InUse(Screener(bundle, self._runtime, self._cache)) if bundle else None
                    return self.loaded
                try:
                    self.loaded = self.load(release, self.parts.assemble(release))
                except BundleError as error:
                    self._set_aside(release, error)

    def load(self, release: Release, bundle: Bundle) -> InUse:
        """Raises BundleError if it fails its self-test."""
        return InUse(FusedScreener(self.fuse(release.number), bundle, self._runtime, self._cache), release)

    def fuse(self, number: int) -> Fuse:
        if number not in self._fuses:
            self._fuses.setdefault(number, Fuse(self.folder / f"{number}.crashes"))
        return self._fuses[number]

    def save(self, tested: InUse | None = None, **changes: object) -> None:
        """Change the standing. A task that is in use goes on with `tested`, and another frees its memory."""
        with self._lock:
            write_atomically(
                self._file, self.standing().model_copy(update=changes).model_dump_json().encode()
            )
            if tested and tested.release:
                self._damaged.discard(tested.release.number)
                self.loaded = self.loaded and tested

    def _set_aside(self, release: Release, error: BundleError) -> None:
        log.error("Release %d does not load, so the model before it runs: %s", release.number, error)
        self._damaged.add(release.number)
