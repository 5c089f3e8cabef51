"""Installing releases from a file, with the checks that one from the hub gets."""

from contextlib import closing
from pathlib import Path

from edge_agent.bundle.release_file import ReleaseFile
from edge_agent.errors import BundleError
from edge_agent.identity import Identity
from edge_agent.sandbox import Sandbox
from edge_agent.settings import AgentSettings
from edge_agent.store import Store
from edge_agent.updates.models import Models
from edge_agent.updates.shadow import ShadowRun


def install(home: Path, settings: AgentSettings, file: Path) -> list[dict[str, object]]:
    """Returns each task's release as it then stands, with its shadow run. An agent may be running."""
    identity, carried = Identity(home), ReleaseFile(file)
    if not carried.current.releases:
        raise BundleError(f"{file} holds no release.")
    models = Models(home, lambda: identity, runtime=settings.runtime)
    with closing(Store(home)) as store, closing(Sandbox()) as sandbox:
        if refusals := models.offer(
            carried.current, identity, carried.fetch, ShadowRun(store, sandbox, models)
        ):
            raise BundleError(" ".join(refusals))
    rows: list[dict[str, object]] = []
    for task, model in models.each.items():
        if (standing := model.standing()).fleet or standing.site:
            number, bundle = chosen.release.number if (chosen := model.chosen()) else None, model.bundle()
            shadow = standing.shadows.get(number or 0, {})
            rows.append({"task": task, "release": number, "model": bundle and bundle.id, **shadow})
    return rows
