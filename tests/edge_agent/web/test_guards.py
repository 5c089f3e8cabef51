"""What the operator's site refuses, asked over real connections."""

import base64
import dataclasses
import http.client
import socket
import ssl
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge_agent import DiascreenError, Subject
from edge_agent.web import serving as web
from edge_agent.web import sessions
from edge_agent.web.logins import Logins
from edge_agent.web.operator.pages import OperatorPages
from edge_agent.web.serving import WebServer, ensure_certificate
from tests.edge_agent.agents import open_desk
from tests.edge_agent.threads import running
from tests.fleet import graded

PASSWORD = "a long password"


@pytest.fixture
def desk(tmp_path, bundle_file):
    with open_desk(tmp_path, bundle_file) as desk:
        desk.store.commit(graded("a", 4, patient_id="secret", file="caf\udce9.jpg", picked_for_review=True))
        yield desk


@contextmanager
def serving(desk, logins=None, certificate=None):
    """Gives a function that asks for a page, or posts a form as the page itself would."""
    server = WebServer(OperatorPages(desk, logins).app(), 0, certificate, "127.0.0.1")

    def ask(path, form=None, **headers):
        if certificate:
            trust = ssl.create_default_context(cafile=certificate)
            link = http.client.HTTPSConnection("127.0.0.1", server.port, timeout=60, context=trust)
        else:
            link = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
        if form:
            headers = {"Origin": f"http{'s' * bool(certificate)}://127.0.0.1:{server.port}"} | headers
        with closing(link):
            given = {name.replace("_", "-"): value for name, value in headers.items() if value}
            link.request("POST" if form else "GET", path, form and urlencode(form), given)
            response = link.getresponse()
            response.text = response.read().decode(errors="replace")
        return response

    with running(server.run):
        yield ask


@pytest.fixture
def ask(desk):
    with serving(desk) as ask:
        yield ask


@pytest.fixture
def logins(tmp_path):
    logins = Logins(tmp_path / "logins.json")
    logins.add("grader", PASSWORD)
    return logins


@pytest.fixture
def ask_securely(desk, logins, tmp_path):
    ensure_certificate(tmp_path / "web.pem")
    with serving(desk, logins, tmp_path / "web.pem") as ask:
        yield ask


def test_a_name_rebound_to_loopback_gets_nothing(ask):
    assert "secret" in ask("/visits/a", Host="localhost:1").text
    for host in ("rebound.test", "localhost.rebound.test", "127.0.0.1.rebound.test:80"):
        response = ask("/visits/a", Host=host)
        assert (response.status, "secret" in response.text) == (421, False)
        assert ask("/acknowledge", {"scan_ids": "a"}, Host=host, Origin=f"http://{host}").status == 421


def test_another_site_can_neither_post_nor_embed(ask, desk):
    for origin in ("http://other.test", "http://127.0.0.1:1", "null", None):
        assert ask("/acknowledge", {"scan_ids": "a"}, Origin=origin).status == 403
    assert ask("/acknowledge?scan_ids=a").status == 405
    assert desk.store.cases.counts()["alert"] == 1
    assert ask("/scans/a/full.jpg", Sec_Fetch_Site="same-site", Sec_Fetch_Dest="image").status == 403
    linked = ask("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")
    assert linked.status == 200 and "frame-ancestors 'none'" in linked.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("path", "form", "status"),
    [
        ("/scans/a/read", {"label": "mi", "reader": "grader"}, 400),
        ("/scans/a/read", {"label": "mild", "reader": " "}, 400),
        ("/scans/b/read", {"label": "mild", "reader": "grader"}, 404),
        ("/scans/a/patient", {"patient_id": " "}, 400),
        ("/scans/a/patient", {"patient_id": "7\0"}, 400),
        ("/scans/a/patient", {"patient_id": "7" * 300}, 400),
        ("/scans/a/patient", {"patient_id": "7" * 20_000}, 413),
        ("/scans/a/thumbnail.jpg", None, 400),
        ("/scans/a/other", None, 404),
        (f"/?before={'9' * 30}&patient=%27%22%00", None, 200),
    ],
)
def test_bad_input_is_answered_and_changes_nothing(ask, desk, path, form, status):
    assert ask(path, form).status == status
    assert desk.store.outbox.counts()["pending"] == 1


def test_the_review_pages_do_not_depend_on_the_answer(ask, desk):
    desk.store.commit(graded("b", 0, patient_id="other", picked_for_review=True))
    assert ask("/review/a").text == ask("/review/b").text.replace("/scans/b/", "/scans/a/")


def test_another_task_is_shown_in_its_own_classes(ask, desk):
    finding = {"label": "mi", "grade": None, "outcome": "urgent", "measurements": {"lv_ef_percent": 31.0}}
    desk.store.commit(dataclasses.replace(graded("e", 3, task="ecg", patient_id="8"), **finding))
    assert "myocardial infarction" in ask("/visits/e").text and "Eye" not in ask("/visits/e").text
    assert "post_mi" in ask("/review/e").text and "proliferative" not in ask("/review/e").text


def test_metrics_count_scans_and_name_nobody(ask, desk):
    desk.commit(desk.screen(b"", Subject(patient_id="secret")))
    text = ask("/metrics").text
    values = {
        each.name: each.value for family in text_string_to_metric_families(text) for each in family.samples
    }
    assert (values["diascreen_pending"], values["diascreen_urgent"], values["diascreen_connected"]) == (
        2,
        1,
        0,
    )
    assert values["diascreen_scans_total"] >= 1 and "secret" not in text


def test_nothing_is_shown_or_changed_without_a_session(ask_securely, desk, logins):
    for path in ("/", "/visits/a", "/scans/a/full.jpg", "/metrics", "/changes"):
        assert ask_securely(path).headers["Location"] == "/login"
    assert ask_securely("/acknowledge", {"scan_ids": "a"}).headers["Location"] == "/login"
    assert desk.store.cases.counts()["alert"] == 1

    cookie = ask_securely("/login", {"name": "grader", "password": PASSWORD}).headers["Set-Cookie"]
    assert all(word in cookie for word in ("HttpOnly", "Secure", "SameSite=strict"))
    assert "secret" in ask_securely("/", Cookie=cookie.split(";")[0]).text
    logins.add("grader", "another password")
    assert ask_securely("/", Cookie=cookie.split(";")[0]).status == 303


def test_prometheus_signs_in_and_wrong_passwords_are_slowed(ask_securely):
    def scrape(password):
        return ask_securely(
            "/metrics", Authorization=f"Basic {base64.b64encode(password.encode()).decode()}"
        ).status

    assert scrape(f"grader:{PASSWORD}") == 200
    assert [scrape("grader:wrong") for _ in range(6)] == [401] * sessions.MAX_FAILURES + [429]


def test_guesses_at_the_form_are_slowed_and_a_right_one_is_then_no_different(ask_securely):
    guesses = ["wrong"] * sessions.MAX_FAILURES + ["wrong", PASSWORD]
    statuses = [ask_securely("/login", {"name": "grader", "password": guess}).status for guess in guesses]
    assert statuses == [403] * sessions.MAX_FAILURES + [429, 429]


def test_a_name_rebound_to_a_site_with_logins_gets_only_the_sign_in(ask_securely):
    assert ask_securely("/visits/a", Host="rebound.test").headers["Location"] == "/login"
    form = {"name": "grader", "password": PASSWORD}
    assert ask_securely("/login", form, Origin="https://other.test").status == 403


@pytest.mark.parametrize("sent", [b"", b"GET / HT", b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\nGET"])
def test_a_connection_that_stalls_is_closed(desk, monkeypatch, sent):
    monkeypatch.setattr(web, "REQUEST_SECONDS", 0.2)
    server = WebServer(OperatorPages(desk, None).app(), 0)
    with running(server.run), socket.create_connection(("127.0.0.1", server.port), 60) as link:
        link.sendall(sent)
        assert link.makefile("rb").read().count(b"HTTP/1.1 ") <= 1  # the read ends only with the link


def test_a_password_is_long_and_never_stored(logins, tmp_path):
    with pytest.raises(DiascreenError, match="at least 10"):
        logins.add("other", "short")
    file = tmp_path / "logins.json"
    assert (PASSWORD in file.read_text(), file.stat().st_mode & 0o777) == (False, 0o600)
