import asyncio
import socket
import time
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
from amqtt.mqtt.connect import ConnectPacket, ConnectPayload, ConnectVariableHeader
from amqtt.mqtt.packet import PUBLISH, MQTTFixedHeader
from amqtt.session import Session

from cloud_trainer.hub.broker.link import MAX_PACKET_BYTES, MAX_WAITING_BATCHES, Link
from edge_agent.wire import topics
from edge_agent.wire.limits import MAX_BATCH_ITEMS
from tests.fleet import batch_of, graded

ACCEPTED = b"\x20\x02\x00\x00"
PING, PONG = b"\xc0\x00", b"\xd0\x00"


@contextmanager
def bare_link(hub, device):
    with (
        socket.create_connection((hub.host, hub.mqtt_port), timeout=8) as plain,
        device.ssl_context().wrap_socket(plain) as link,
    ):
        yield link


def greet(link, device, keep_alive):
    header = ConnectVariableHeader(
        connect_flags=ConnectVariableHeader.CLEAN_SESSION_FLAG, keep_alive=keep_alive
    )
    link.sendall(ConnectPacket(variable_header=header, payload=ConnectPayload(device.name)).to_bytes())
    assert link.recv(4) == ACCEPTED


def is_closed(link):
    with suppress(ConnectionResetError):
        return link.recv(1) == b""
    return True


def test_a_receipt_means_that_the_batch_is_committed(hub, site, connect):
    device = hub.new_member(site)
    batch = batch_of(*(graded(f"{n}", features=bytes(512)) for n in range(MAX_BATCH_ITEMS)))
    receipt = connect(device).ready().deliver(batch)
    assert receipt.acknowledged == [item.id for item in batch.items]
    assert [result.device for result in hub.results(site)] == [device.name] * MAX_BATCH_ITEMS


def test_a_burst_of_repeats_is_answered_in_full_and_stored_once(hub, site, connect):
    client = connect(hub.new_member(site)).ready()
    batches = [batch_of(graded("a")), batch_of(graded("b"))] * 20
    for batch in batches:
        client.publish(batch)
    assert [client.next().acknowledged[0] for _ in batches] == [batch.items[0].id for batch in batches]
    assert [result.scan_id for result in hub.results(site)] == ["a", "b"]


@pytest.mark.parametrize("kind", ["no certificate", "foreign", "expired", "token"])
def test_a_client_without_a_devices_certificate_cannot_connect(stranger, connect, kind):
    assert connect(stranger(kind)).next() == "closed"


def test_revoking_closes_an_idle_link_and_refuses_the_next(hub, site, connect):
    device = hub.new_member(site)
    client = connect(device).ready()
    hub.revoke(device)
    assert (client.next(), connect(device).next()) == ("closed", "closed")


def test_a_gateway_cannot_connect(hub, site, connect):
    assert connect(hub.new_member(site, role="gateway")).next() == "closed"


def test_a_certificate_that_expires_while_connected_stops_working(hub, site, stranger, connect):
    client = connect(stranger("device", life=timedelta(seconds=3))).ready()
    time.sleep(3)
    assert client.deliver(batch_of(graded("late"))) == "closed"
    assert hub.results(site) == []


@pytest.mark.parametrize("clean_session", [True, False])
def test_anothers_client_id_is_refused_before_it_can_disturb_that_session(hub, site, connect, clean_session):
    owner = connect(hub.new_member(site)).ready()
    other = connect(hub.new_member("elsewhere"), client_id=owner.name, clean_session=clean_session)
    assert other.next() == "closed"
    assert owner.deliver(batch_of(graded("a"))).acknowledged


@pytest.mark.parametrize("options", [{"clean_session": False}, {"client_id": ""}])
def test_a_persistent_or_nameless_session_is_refused(hub, site, connect, options):
    assert connect(hub.new_member(site), **options).next() == "closed"


def test_a_will_is_refused_and_never_published(hub, site, connect):
    owner = connect(hub.new_member(site)).ready()
    will = (topics.batches(owner.name), batch_of(graded("forged")).SerializeToString())
    assert connect(hub.new_member("elsewhere"), will=will).next() == "closed"
    assert owner.deliver(batch_of(graded("own"))).acknowledged
    assert [result.scan_id for result in hub.results(site)] == ["own"]


def test_a_device_hears_only_its_own_receipts(hub, site, connect):
    owner, other = hub.new_member(site), connect(hub.new_member("elsewhere")).ready()
    for topic in (
        "#",
        "$SYS/#",
        topics.receipts("+"),
        topics.receipts(owner.name),
        topics.batches(owner.name),
    ):
        assert other.subscribe(topic) == "denied"
    connect(owner).ready().deliver(batch_of(graded("a")))
    assert not other.deliver(batch_of()).acknowledged


@pytest.mark.parametrize("topic", [topics.batches, topics.receipts])
def test_publishing_as_another_device_does_nothing_but_close_the_link(hub, site, connect, topic):
    owner, other = connect(hub.new_member(site)).ready(), connect(hub.new_member("elsewhere")).ready()
    assert other.deliver(batch_of(graded("forged")), topic=topic(owner.name), retain=True) == "closed"
    batch = batch_of(graded("own"))
    assert owner.deliver(batch).acknowledged == [batch.items[0].id]
    assert [result.scan_id for result in hub.results(site)] == ["own"]


def test_a_new_connection_replaces_the_old_and_finds_nothing_retained(hub, site, connect):
    device = hub.new_member(site)
    old = connect(device).ready()
    assert old.deliver(batch_of(graded("a")), retain=True).acknowledged
    new = connect(device).ready()
    assert old.next() == "closed"
    assert not new.deliver(batch_of()).acknowledged


def test_a_malformed_message_blocks_nothing_behind_it(hub, site, connect):
    client = connect(hub.new_member(site)).ready()
    client.publish(b"\xff\xff not a batch")
    assert client.deliver(batch_of(graded("a"))).acknowledged


def test_qos_2_closes_the_link(hub, site, connect):
    assert connect(hub.new_member(site)).ready().deliver(batch_of(), qos=2) == "closed"


def test_an_oversized_packet_is_refused_from_its_header(hub, site):
    device = hub.new_member(site)
    with bare_link(hub, device) as link:
        greet(link, device, keep_alive=60)
        link.sendall(MQTTFixedHeader(PUBLISH, length=MAX_PACKET_BYTES + 1).to_bytes())
        assert is_closed(link)


def test_a_link_is_closed_once_it_stops_keeping_alive(hub, site):
    device = hub.new_member(site)
    with bare_link(hub, device) as link:
        greet(link, device, keep_alive=1)
        for _ in range(5):
            time.sleep(0.4)
            link.sendall(PING)
            assert link.recv(2) == PONG
        assert is_closed(link)


@pytest.mark.parametrize("first", [PING, b"\x10\x03abc", b"\x10\x00"])
def test_the_first_packet_must_be_a_whole_connect(hub, site, first):
    with bare_link(hub, hub.new_member(site)) as link:
        link.sendall(first)
        assert is_closed(link)


def test_nothing_more_is_read_while_batches_wait():
    async def scenario():
        reader = asyncio.StreamReader()
        reader.feed_data(PING)
        link = Link(None, reader, None)
        link.session = Session()
        for number in range(MAX_WAITING_BATCHES):
            link.session.delivered_message_queue.put_nowait(number)
        reading = asyncio.create_task(link.read(2))
        assert not (await asyncio.wait([reading], timeout=0.1))[0]
        link.session.delivered_message_queue.get_nowait()
        assert await reading == PING

    asyncio.run(scenario())
