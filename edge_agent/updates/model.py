"""The model in use: the one given, else the site's release, else the fleet's, else the starter."""

import logging
from functools import partial
from pathlib import Path

from google.protobuf.message import DecodeError

from edge_agent.bundle.signature import Release
from edge_agent.errors import BundleError
from edge_agent.files import write_atomically
from edge_agent.identity import Identity
from edge_agent.screener import Screener
from edge_agent.updates.parts import Fetch, Parts
from edge_agent.wire.v1.releases_pb2 import SignedRelease

log = logging.getLogger(__name__)

TASK = "retina"


class CurrentModel:
    """`screener` is replaced in one step, so a scan under way finishes on the model that it began with."""

    def __init__(
        self, home: Path, identity: Identity | None, given: str | None = None, runtime: str = "auto"
    ) -> None:
        self._load = partial(Screener, runtime=runtime, cache=home / "engines")
        self._file = home / "models" / f"{TASK}.release"
        self._parts = Parts(home / "models" / TASK)
        self._installed: Release | None = None
        """The last release accepted, even if it no longer loads: none older may follow it."""
        self.release: Release | None = None
        self.pinned = given is not None
        restored = self._restore(identity) if identity and not self.pinned else None
        self.screener = restored or self._load(given or TASK)

    def offer(self, signed: SignedRelease, identity: Identity, fetch: Fetch) -> bool:
        """Switch to a release, and say if that was a change. After an error, the model is as it was."""
        release = Release.verify(signed, identity.release_key, identity.site)
        if self.pinned or release.task != TASK or release == self.release:
            return False
        self._check_order(release)
        running = self.screener.bundle
        in_memory = {part.digest: running.parts[name] for name, part in Release.of(running, 1).parts.items()}
        parts = {}
        for name, part in release.parts.items():
            if (content := self._parts.read(part)) is not None:
                parts[name] = content
            elif part.digest in in_memory:
                parts[name] = self._parts.save(in_memory[part.digest])
            else:
                parts[name] = self._parts.download(part, fetch)
        screener = self._load(release.assemble(parts))
        write_atomically(self._file, signed.SerializeToString())
        self.screener, self.release, self._installed = screener, release, release
        self._parts.keep_only({part.digest for part in release.parts.values()})
        return True

    def _check_order(self, release: Release) -> None:
        installed = self._installed
        if installed is None or release == installed:
            return
        if release.number <= installed.number:
            raise BundleError(f"Release {release.number} is not newer than release {installed.number}.")
        if installed.site and not release.site:
            raise BundleError(f"Release {release.number} is the fleet's, and this site has its own.")

    def _restore(self, identity: Identity) -> Screener | None:
        if not self._file.exists():
            return None
        try:
            signed = SignedRelease.FromString(self._file.read_bytes())
            release = self._installed = Release.verify(signed, identity.release_key, identity.site)
            parts = {name: self._parts.read(part) or b"" for name, part in release.parts.items()}
            screener = self._load(release.assemble(parts))
        except (BundleError, DecodeError, OSError) as error:
            log.error("The starter runs until the hub resends the release, which does not load: %s", error)
            return None
        self.release = release
        return screener
