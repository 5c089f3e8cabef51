"""What a query costs, in SQLite's own steps, must not grow with results that it does not concern."""

from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

import pytest
import sqlalchemy as sa

from cloud_trainer.hub.dashboard.accuracy import Accuracy
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.ingest import ingest
from cloud_trainer.hub.store import labelled, queries
from cloud_trainer.hub.store.tables import results
from edge_agent.wire.v1.gateway_pb2 import ListRequest
from tests.fleet import batch_of, graded, read_of

LATELY = datetime.now(timezone.utc) - timedelta(days=1)
FILTERS = {"patient_id": "p", "accession": "a", "to_review": True, "since": LATELY}


def send(hub, *items):
    assert not ingest(hub.database, "north", "camera", batch_of(*items)).refused


@pytest.fixture(scope="module")
def hubs(tmp_path_factory):
    """Two with the same recent visit, after 10 old scans and after 1,000."""
    with (
        Hub(tmp_path_factory.mktemp("few"), create=True) as few,
        Hub(tmp_path_factory.mktemp("many"), create=True) as many,
    ):
        for hub, count in ((few, 10), (many, 1000)):
            send(hub, *(graded(f"{n}", patient_id=f"{n}", accession=f"{n}") for n in range(count)))
            with hub.database.writing() as connection:
                long_ago = LATELY - timedelta(days=400)
                connection.execute(results.update().values(received_at=long_ago, changed_at=long_ago))
            send(hub, graded("left", patient_id="p", accession="a", picked_for_review=True))
            send(hub, graded("right", patient_id="p"), read_of("right", "mild"))
        yield few, many


@contextmanager
def counting():
    steps = []

    def watch(connection):
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)

    sa.event.listen(sa.Engine, "engine_connect", watch)
    try:
        yield steps
    finally:
        sa.event.remove(sa.Engine, "engine_connect", watch)


def assert_flat(hubs, query):
    costs = []
    for hub in hubs:
        with counting() as steps, hub.database.reading() as connection:
            assert query(hub, connection)
        costs.append(len(steps))
    assert 0 < costs[1] < 2 * costs[0]


@pytest.mark.parametrize("sites", [["north"], ["north", *"abcdefghi"]], ids=["one site", "ten sites"])
@pytest.mark.parametrize("name", FILTERS)
def test_a_gateways_filter_reads_only_what_it_finds(hubs, sites, name):
    request = ListRequest(filter={name: FILTERS[name], "task": "retina"})

    def whole_visit(_, connection):
        (visit,) = queries.visits_page(connection, sites, request).visits
        return [record.result.scan_id for record in visit.records] == ["left", "right"]

    assert_flat(hubs, lambda _, connection: queries.results_page(connection, sites, request).records)
    assert_flat(hubs, whole_visit)


def test_tuning_reads_only_scans_that_have_a_read(hubs):
    its_own = results.c.site == "north", results.c.task == "retina"
    assert_flat(hubs, lambda _, connection: labelled.read_scans(connection, *its_own))


def test_the_dashboard_reads_only_the_days_that_it_shows(hubs):
    assert_flat(hubs, lambda hub, _: Accuracy(hub).current("north", LATELY))


def test_a_kept_estimate_gives_way_to_any_change_at_its_site(state):
    accuracy = Accuracy(state)
    picked = graded("a", picked_for_review=True, review_probability=1)
    for reads, item in enumerate([picked, read_of("a", "mild")]):
        send(state, item)
        assert [measured.estimate.reads for measured in accuracy.current("north", LATELY)] == [reads]


def test_since_finds_a_result_from_before_the_clock_was_put_back(state):
    send(state, graded("before"), graded("put back"), graded("after"))
    with state.database.writing() as connection:
        earlier = results.update().values(changed_at=LATELY - timedelta(days=1))
        connection.execute(earlier.where(results.c.scan_id == "put back"))
        page = queries.results_page(connection, ["north"], ListRequest(filter={"since": LATELY}))
    assert [record.result.scan_id for record in page.records] == ["before", "after"]
