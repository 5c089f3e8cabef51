"""What the hub does by itself with devices' experience of a release: roll it back, or promote it."""

import logging
import math
from contextlib import suppress
from datetime import datetime, timezone

import sqlalchemy as sa

from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.releases.ledger import Ledger, Row
from cloud_trainer.hub.releases.offers import offered
from cloud_trainer.hub.releases.rollback import undo
from cloud_trainer.hub.releases.rollout import promote
from cloud_trainer.hub.store.tables import releases, results, trials
from edge_agent.errors import DiascreenError
from edge_agent.wire.limits import check_text
from edge_agent.wire.v1.releases_pb2 import Trial

log = logging.getLogger(__name__)

HUB = "hub"
"""The actor of what nobody asked for."""


def record(hub: Hub, site: str, device: str, trial: Trial) -> None:
    """Keep a device's report. One on a release that it is not offered changes nothing."""
    try:
        check_text("failure", trial.failure)
    except ValueError as error:
        raise DiascreenError(f"The report's {error}.") from error
    if not math.isfinite(trial.shadow.score_shift):
        raise DiascreenError("The report's score_shift is not a number.")
    shadow = {field.name: getattr(trial.shadow, field.name) for field in trial.shadow.DESCRIPTOR.fields}
    with hub.database.writing() as connection:
        row = next((one for one in offered(connection, site, device) if one.number == trial.release), None)
        if not row:
            return
        connection.execute(trials.delete().where(trials.c.number == row.number, trials.c.device == device))
        connection.execute(
            trials.insert().values(
                number=row.number,
                device=device,
                site=site,
                reported_at=datetime.now(timezone.utc),
                failure=trial.failure or None,
                shadow=shadow if trial.HasField("shadow") else None,
            )
        )
        ledger = Ledger(hub, connection, row.task, HUB)
        if trial.failure and _is_condemned(ledger, row):
            undo(hub, ledger, row.site, f"It failed on {device}: {trial.failure}")
            log.warning("Rolled back release %d, which failed on %s.", row.number, device)


def promote_proven(hub: Hub) -> None:
    """Promote each release whose canaries have graded enough scans with it."""
    with hub.database.reading() as connection:
        waiting = connection.execute(releases.select().where(releases.c.state == "canary")).all()
        proven = [row.number for row in waiting if _graded(connection, row) >= hub.settings.canary_scans]
    for number in proven:
        with suppress(DiascreenError):  # a person or another replica has decided meanwhile
            promote(hub, number, HUB)
            log.info("Promoted release %d.", number)


def _graded(connection: sa.Connection, row: Row) -> int:
    query = sa.select(sa.func.count()).where(
        results.c.device.in_(row.canaries),
        results.c.task == row.task,
        results.c.model == row.model,
        results.c.status == "ok",
        results.c.received_at >= row.released_at,
    )
    return connection.execute(query).scalar_one()


def _is_condemned(ledger: Ledger, row: Row) -> bool:
    if row.state == "canary":
        return True
    # One faulty device must not unwind a whole history, nor cut short the trial of the next release.
    if row.undoes or not row.model or ledger.find("canary", row.site):
        return False
    told = ledger.connection.execute(trials.select().where(trials.c.number == row.number)).all()
    failed = [trial.site for trial in told if trial.failure]
    # Nor may one site decide what the others run.
    sites = {device.sites[0] for device in ledger.audience(row.site)} | set(failed)
    return 2 * len(failed) >= len(told) and len(set(failed)) >= min(2, len(sites))
