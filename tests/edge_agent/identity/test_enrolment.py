# ruff: noqa: E402
from tests.commands import needs_cloud

needs_cloud()

import shutil
import socket
import ssl
import threading
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from cloud_trainer.hub import certificates, invites, members
from cloud_trainer.hub.home import Hub
from edge_agent.errors import DiascreenError
from edge_agent.gateway import Gateway
from edge_agent.identity import Identity, enroll, keep_renewed, tls
from edge_agent.identity.renewal import renew
from edge_agent.identity.token import Token
from edge_agent.store import Store
from tests.edge_agent.agents import Agent
from tests.fleet import RunningHub, batch_of, deliver, eventually, graded


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with RunningHub(tmp_path_factory.mktemp("fleet") / "hub") as running:
        yield running


def test_enrolment_leaves_a_working_identity(hub, tmp_path):
    assert Identity.find(tmp_path) is None
    token = hub.invite("north")
    enroll(f" {token[:70]}\r\n{token[70:]}\n", tmp_path)
    device = Identity(tmp_path)
    device.check_dates()
    assert (device.site, device.role, device.mqtt_port) == ("north", "device", hub.mqtt_port)
    assert deliver(device, batch_of()).epoch
    assert (device.folder / "key.pem").stat().st_mode & 0o777 == 0o600


def test_a_token_works_once(hub, tmp_path):
    token = hub.invite("north")
    enroll(token, tmp_path / "first")
    with pytest.raises(DiascreenError, match="has been used"):
        enroll(token, tmp_path / "second")
    assert Identity.find(tmp_path / "second") is None


def test_an_interrupted_enrolment_can_be_repeated(hub, tmp_path):
    token = hub.invite("north")
    first = enroll(token, tmp_path)
    (first.folder / "hub.json").unlink()
    assert enroll(token, tmp_path).certificate == first.certificate


def test_a_mistake_costs_neither_the_token_nor_an_identity(hub, tmp_path):
    enrolled, token = hub.enrol(tmp_path / "old", "north"), hub.invite("south")
    with pytest.raises(DiascreenError, match="already enrolled"):
        enroll(token, tmp_path / "old")
    with pytest.raises(DiascreenError, match="is for a device"):
        enroll(token, tmp_path / "new", "gateway")
    assert Identity(tmp_path / "old").name == enrolled.name
    assert enroll(token, tmp_path / "new").site == "south"


def test_a_home_never_sends_one_sites_results_as_anothers(hub, tmp_path):
    agent, token = Agent(tmp_path), hub.invite("second")
    identity = hub.enrol(agent.home, "first").folder
    with agent:
        agent.reaches(link="connected")
    with closing(Store(agent.home)) as store:
        store.commit(graded("queued"))

    shutil.rmtree(identity)
    with pytest.raises(DiascreenError, match="results of site first"):
        enroll(token, agent.home)
    enroll(token, tmp_path / "new").folder.rename(identity)
    with agent:
        eventually(lambda: "results of site first" in (agent.ready().link or ""), 120)
        shutil.rmtree(identity)
        hub.enrol(agent.home, "first")
        agent.reaches(pending=0)
    assert ([result.scan_id for result in hub.results("first")], hub.results("second")) == (["queued"], [])


def shorten(hub, member, days):
    """Give it the certificate that it would have with so many days left."""
    with (
        pytest.MonkeyPatch.context() as patch,
        Hub(hub.home) as state,
        state.database.writing() as connection,
    ):
        patch.setattr(members, "MEMBER_LIFE", timedelta(days=days))
        pem = members.certify(
            state, connection, members.find(connection, member.name), member.certificate.public_key()
        )
    (member.folder / "certificate.pem").write_bytes(pem)
    return member.certificate


def test_a_certificate_renews_by_itself_once_it_is_due(hub, tmp_path):
    device, stop = hub.enrol(tmp_path, "north"), threading.Event()
    old = shorten(hub, device, 10)
    renewer = threading.Thread(target=keep_renewed, args=(tmp_path, stop))
    renewer.start()
    try:
        new = eventually(lambda: device.certificate != old and device.certificate)
    finally:
        stop.set()
        renewer.join(20)
    assert new.not_valid_after_utc - old.not_valid_after_utc > timedelta(days=350)
    renew(device)
    assert device.certificate == new
    assert deliver(device, batch_of()).epoch


def test_a_certificate_from_a_hub_whose_clock_ran_ahead_is_not_taken_before_its_time(hub, monkeypatch):
    device = hub.new_member("north")
    held = (device.folder / "certificate.pem").read_bytes()
    monkeypatch.setattr("cloud_trainer.hub.certificates.CLOCK_SLACK", timedelta(days=-60))
    shorten(hub, device, 425)
    (device.folder / "certificate.pem").write_bytes(held)
    with pytest.raises(DiascreenError, match="before the hub's new certificate was issued"):
        renew(device)
    assert deliver(device, batch_of()).epoch


def test_a_gateway_renews_as_it_is_used(hub):
    gateway = hub.new_member("north", role="gateway")
    old = shorten(hub, gateway, 10)
    list(Gateway(gateway.folder.parent).results())
    assert gateway.certificate.not_valid_after_utc > old.not_valid_after_utc


def test_a_device_that_was_off_past_its_expiry_enrols_again_as_itself(hub, tmp_path):
    device = hub.enrol(tmp_path / "device", "late")
    shorten(hub, device, -0.5)
    with pytest.raises(DiascreenError, match="new token"):
        device.check_dates()
    token = hub.invite("late")
    assert enroll(token, tmp_path / "device").name == device.name
    device.check_dates()  # as the running agent holds it
    deliver(device, batch_of(graded("queued")))
    assert [result.device for result in hub.results("late")] == [device.name]
    with pytest.raises(DiascreenError, match="has been used"):
        enroll(token, tmp_path / "another")


def test_a_new_token_brings_back_no_revoked_name_and_lends_none(hub, tmp_path):
    revoked, victim, thief = (hub.enrol(tmp_path / name, "north") for name in "abc")
    hub.revoke(revoked)
    (thief.folder / "certificate.pem").write_bytes((victim.folder / "certificate.pem").read_bytes())
    for member in (revoked, thief):
        with pytest.raises(DiascreenError, match="revoked, or unknown by that key"):
            enroll(hub.invite("north"), member.folder.parent)


def test_every_cut_token_is_refused(hub):
    token = hub.invite("north")
    for length in range(len(token)):
        with pytest.raises(DiascreenError, match="token"):
            Token.decode(token[:length])


@pytest.mark.parametrize(("start", "end", "message"), [(2, 9, "clock says"), (-9, -2, "expired")])
def test_a_wrong_clock_or_an_old_token_is_named(hub, tmp_path, monkeypatch, start, end, message):
    monkeypatch.setattr(certificates, "CLOCK_SLACK", timedelta(days=-start))
    monkeypatch.setattr(invites, "TOKEN_LIFE", timedelta(days=end))
    with pytest.raises(DiascreenError, match=message):
        enroll(hub.invite("north"), tmp_path)


def test_a_hub_under_another_authority_is_not_trusted(hub, tmp_path):
    token = replace(Token.decode(hub.invite("north")), authority=certificates.Authority.create().certificate)
    with pytest.raises(DiascreenError, match="Cannot reach the hub"):
        enroll(token.encode(), tmp_path)


def test_mqtt_verifies_the_fixed_name_whatever_the_address(hub, monkeypatch):
    def handshake():
        with socket.create_connection((hub.host, hub.mqtt_port), timeout=10) as plain:
            device.ssl_context().wrap_socket(plain, server_hostname=hub.host).close()

    device = hub.new_member("north")
    handshake()
    monkeypatch.setattr(tls, "HUB_NAME", "another.diascreen.internal")
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake()


def test_a_damaged_identity_is_not_taken_for_none(hub, tmp_path):
    (hub.enrol(tmp_path, "north").folder / "hub.json").write_text("{}")
    with pytest.raises(DiascreenError, match="damaged"):
        Identity.find(tmp_path)


def test_a_late_renewal_does_not_overwrite_a_new_enrolment(hub, tmp_path, monkeypatch):
    old = hub.enrol(tmp_path / "home", "first")
    channel = old.channel()
    monkeypatch.setattr(Identity, "channel", lambda _: channel)  # opened before the identity is replaced
    shutil.rmtree(old.folder)
    fresh = hub.enrol(tmp_path / "home", "first").certificate

    renew(old)

    assert Identity(tmp_path / "home").certificate == fresh
