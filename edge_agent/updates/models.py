"""The model in use for each task, side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from edge_agent.bundle import Bundle
from edge_agent.bundle.signature import Release
from edge_agent.errors import BundleError, DiascreenError
from edge_agent.identity import Identity
from edge_agent.reads import RunningModel
from edge_agent.screener import Screener
from edge_agent.tasks import TASKS, task_named
from edge_agent.updates.installing import Compare, accept, settle
from edge_agent.updates.model import CurrentModel
from edge_agent.updates.parts import DamagedDownload, Fetch
from edge_agent.updates.standing import Statement
from edge_agent.wire.v1.releases_pb2 import CurrentReleases


class Models(Mapping[str, Screener]):
    """Screeners by task. Each is loaded when it is first looked up, and a task with no model is absent.

    Each bundle that is `given` takes the place of its own task's releases.
    """

    def __init__(
        self,
        home: Path,
        identity: Callable[[], Identity | None],
        given: Sequence[str] = (),
        runtime: str = "auto",
    ) -> None:
        bundles = {bundle.manifest.task: bundle for bundle in map(Bundle.open, given)}
        if len(bundles) < len(given):
            raise DiascreenError("Two of the given models are for one task. Give one for each.")
        for task in bundles:
            task_named(task)
        self.each = {task: CurrentModel(home, task, identity, runtime, bundles.get(task)) for task in TASKS}
        self.main = self.each[next(iter(bundles), "retina")]
        """The first that was given, else the retina's."""

    def __getitem__(self, task: str) -> Screener:
        if in_use := self.each[task].in_use():
            return in_use.screener
        raise KeyError(task)

    def __contains__(self, task: object) -> bool:
        return isinstance(task, str) and task in self.each and self.each[task].exists()

    def __iter__(self) -> Iterator[str]:
        return (task for task in self.each if task in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def running(self) -> dict[str, RunningModel]:
        """The models that have been needed so far."""
        return {
            task: RunningModel(
                model=in_use.screener.origin["model"],
                runtime=in_use.screener.model.runtime,
                release=in_use.release.number if in_use.release else None,
            )
            for task, model in self.each.items()
            if model.loaded and (in_use := model.in_use())
        }

    def offer(
        self, current: CurrentReleases, identity: Identity, fetch: Fetch, compare: Compare | None = None
    ) -> list[str]:
        """Take up what is new, and say why each refused release was. One does not hold up another."""
        refusals, touched = [], {}
        for signed in current.releases:
            try:
                release = Release.verify(signed, identity.release_key, identity.site)
                if not (model := self.each.get(release.task)):
                    raise BundleError(f"This version has no task {release.task!r}. Upgrade Diascreen.")
                if not model.given:
                    accept(model, Statement.of(signed))
                    touched[model.task] = model
            except BundleError as error:
                refusals.append(str(error))
        trouble: Exception | None = None
        for model in touched.values():
            try:
                settle(model, fetch, compare)
            except Exception as error:
                if isinstance(error, BundleError) and not isinstance(error, DamagedDownload):
                    refusals.append(str(error))
                else:  # it may pass, so the caller must offer the release again
                    trouble = trouble or error
        if trouble:
            raise trouble
        return refusals
