import socket
import ssl
from dataclasses import replace
from datetime import timedelta

import pytest

from cloud_trainer.hub import certificates, invites
from edge_agent.errors import DiascreenError
from edge_agent.identity import Identity, enroll, tls
from edge_agent.identity.token import Token
from tests.fleet import RunningHub, batch_of, deliver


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
