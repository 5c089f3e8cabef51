"""From a signed statement to a model in use: check its order, fetch it, test it, compare it, and switch."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from google.protobuf.json_format import ParseDict

from edge_agent.bundle import BACKBONE_INT8
from edge_agent.bundle.signature import Release
from edge_agent.errors import BundleError, DiascreenError
from edge_agent.locks import exclusive
from edge_agent.runtime import Model
from edge_agent.screener import Screener
from edge_agent.updates.fuse import CRASHED
from edge_agent.updates.model import CurrentModel, InUse
from edge_agent.updates.parts import DamagedDownload, Fetch
from edge_agent.updates.standing import Statement
from edge_agent.wire.limits import MAX_IDENTIFIER_LENGTH
from edge_agent.wire.v1.releases_pb2 import Shadow, Trial

LOCK_SECONDS = 30

Compare = Callable[[Screener], dict[str, int | float]]
"""A candidate's `Shadow`, as its fields."""


def accept(model: CurrentModel, statement: Statement) -> None:
    """Take a verified statement as its audience's last. Raises BundleError if it is a replay."""
    release = statement.release
    audience = "site" if release.site else "fleet"
    with _alone(model):
        last: Statement | None = getattr(model.standing(), audience)
        if last and last.release == release:
            return
        if last and release.number <= last.release.number:
            raise BundleError(f"Release {release.number} is not newer than release {last.release.number}.")
        model.save(None, **{audience: statement})


def settle(model: CurrentModel, fetch: Fetch, compare: Compare | None) -> None:
    """Switch to the release that is due. After an error, the model is as it was."""
    with _alone(model):
        standing, before = model.standing(), model.chosen()
        if not standing.offered:
            if standing.installed:
                model.save(installed=[])
        elif not before or before.release != standing.offered[0].release:
            _switch(model, standing.offered[0], before, fetch, compare)
        _tidy(model)


def borrow(model: CurrentModel, number: int, fetch: Fetch) -> Screener | None:
    """An offered release, which need not be the one in use. None if it does not work on this device."""
    with _alone(model):
        if not (offered := [one.release for one in model.standing().offered if one.release.number == number]):
            raise DiascreenError(f"Release {number} has not arrived yet.")
        if model.loaded and model.loaded.release == offered[0] and not _failure(model, number):
            return model.loaded.screener
        try:
            return _tested(model, offered[0], fetch).screener
        except DamagedDownload:
            raise
        except BundleError:
            return None


def trials(model: CurrentModel) -> Iterator[Trial]:
    """What the hub should know of the releases on offer."""
    standing = model.standing()
    for number in (one.release.number for one in standing.offered):
        failure, shadow = _failure(model, number), standing.shadows.get(number)
        if failure or shadow is not None:
            yield Trial(
                release=number, failure=failure, shadow=ParseDict(shadow, Shadow()) if shadow else None
            )


def _switch(
    model: CurrentModel, due: Statement, before: Statement | None, fetch: Fetch, compare: Compare | None
) -> None:
    release, standing = due.release, model.standing()
    tested = _tested(model, release, fetch)
    try:
        with model.fuse(release.number).guard():
            shadow = compare(tested.screener) if compare else {}
    except (DiascreenError, OSError):
        raise
    except Exception as error:
        raise _fail(model, release, f"It crashed on a recent scan ({type(error).__name__}).") from error
    # After a rollback, the model that was rolled back is nothing to go back to.
    returning = any(one.release.parts == release.parts for one in standing.installed[1:])
    installed = [due, before] if before and not returning else [due]
    failures = {number: why for number, why in standing.failures.items() if number != release.number}
    shadows = standing.shadows | {release.number: shadow}
    model.save(tested, installed=installed, failures=failures, shadows=shadows)


def _tested(model: CurrentModel, release: Release, fetch: Fetch) -> InUse:
    """Any failure but a blown fuse is tried again: an upgrade, or freed memory, may have cured it."""
    if model.fuse(release.number).blown:
        raise BundleError(f"Release {release.number} failed here. {CRASHED}")
    model.parts.obtain(release, model.bundle(), fetch)
    try:
        bundle = model.parts.assemble(release)
        if BACKBONE_INT8 in bundle.parts:  # otherwise FP32 would first be tested by a heatmap
            with model.fuse(release.number).guard():
                Model(bundle, "onnx-fp32")
        return model.load(release, bundle)
    except BundleError as error:
        raise _fail(model, release, str(error)) from error


def _fail(model: CurrentModel, release: Release, why: str) -> BundleError:
    model.save(failures=model.standing().failures | {release.number: why[:MAX_IDENTIFIER_LENGTH]})
    return BundleError(f"Release {release.number} failed here. {why}")


def _failure(model: CurrentModel, number: int) -> str | None:
    return CRASHED if model.fuse(number).blown else model.standing().failures.get(number)


def _tidy(model: CurrentModel) -> None:
    standing = model.standing()
    kept = {one.release.number: one.release for one in (*standing.offered, *standing.installed)}
    model.parts.keep_only({part.digest for release in kept.values() for part in release.parts.values()})
    if not {*standing.failures, *standing.shadows} <= kept.keys():
        model.save(
            failures={number: why for number, why in standing.failures.items() if number in kept},
            shadows={number: shadow for number, shadow in standing.shadows.items() if number in kept},
        )
    for file in model.folder.glob("*.crashes"):
        if file.stem not in map(str, kept):
            file.unlink(missing_ok=True)


def _alone(model: CurrentModel) -> AbstractContextManager[None]:
    model.folder.mkdir(parents=True, exist_ok=True)
    refusal = f"Another {model.task} release is being fetched. Try again."
    return exclusive(model.folder / "lock", LOCK_SECONDS, refusal)
