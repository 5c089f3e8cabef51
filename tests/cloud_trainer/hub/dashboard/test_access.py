"""Signing in, at two replicas that share a database and keys."""

import hashlib
import http.client
import re
import shutil
import ssl
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from urllib.parse import urlencode

import pytest

from cloud_trainer.hub.dashboard.access import SharedLogins
from cloud_trainer.hub.dashboard.pages import Dashboard
from cloud_trainer.hub.dashboard.serving import serving
from cloud_trainer.hub.home import Hub
from cloud_trainer.hub.keys import create_keys
from cloud_trainer.hub.store import audit
from cloud_trainer.hub.store.database import Endpoint, mark_restored
from cloud_trainer.hub.store.tables import sessions
from edge_agent.web.serving import WebServer
from tests.cloud_trainer.hub.dashboard.clinics import populate
from tests.cloud_trainer.hub.servers import postgresql
from tests.edge_agent.threads import running

PASSWORD = "a long password"
PAGES = ("/", "/devices", "/sites/north", "/releases", "/releases/2")


class Replica:
    def __init__(self, hub, trusted):
        self.hub, self._trust = hub, ssl.create_default_context(cafile=trusted)
        self.server = WebServer(Dashboard(hub).pages(), 0, hub.keys.dashboard_file, "127.0.0.1")

    def ask(self, path, cookie="", form=None):
        port = self.server.port
        headers = {"Origin": f"https://127.0.0.1:{port}", "Cookie": cookie}
        with closing(http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=self._trust)) as link:
            link.request("POST" if form else "GET", path, form and urlencode(form), headers)
            response = link.getresponse()
            response.text = response.read().decode()
        return response

    def sign_in(self, password=PASSWORD):
        response = self.ask("/login", form={"name": "ada", "password": password})
        return response.getheader("Set-Cookie", "").partition(";")[0]


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    root = tmp_path_factory.mktemp("replicas")
    create_keys(root / "keys")
    with ExitStack() as stack:
        shared = {"database": stack.enter_context(postgresql())("hub"), "parts": str(root / "parts")}
        replicas = []
        for name in "ab":
            shutil.copytree(root / "keys", root / name / "keys")
            replicas.append(
                Replica(stack.enter_context(Hub(root / name, **shared)), root / "keys/dashboard.pem")
            )
            stack.enter_context(running(replicas[-1].server.run))
        replicas[0].hub.database.set_endpoint(Endpoint("127.0.0.1", 1, 2))
        populate(replicas[0].hub, months=1)
        yield replicas


@pytest.fixture
def cookie(replicas):
    SharedLogins(replicas[0].hub.database).add("ada", PASSWORD)
    return replicas[0].sign_in()


def test_every_page_needs_a_session_and_any_replica_knows_it(replicas, cookie):
    other = replicas[1]
    assert other.sign_in("a wrong password") == ""
    assert {other.ask(path, f"{cookie}x").getheader("Location") for path in PAGES} == {"/login"}
    assert {other.ask(path, cookie).status for path in PAGES} == {200}
    assert "under the required 90%" in other.ask("/", cookie).text
    assert {other.ask(path, cookie).status for path in ("/sites/%00", f"/releases/{10**30}")} == {404}
    with other.hub.database.reading() as connection:
        assert [(e["action"], e["detail"]) for e in audit.entries(connection)][-1] == ("sign-in", "ada")


@pytest.mark.parametrize("cause", ["sign-out", "new password", "removal", "time", "restore"])
def test_a_session_ends_at_every_replica(replicas, cookie, cause):
    database = replicas[1].hub.database
    assert replicas[0].ask("/devices", cookie).status == 200
    if cause == "sign-out":
        replicas[1].ask("/logout", cookie, {"now": ""})
    elif cause == "new password":
        SharedLogins(database).add("ada", "another password")
    elif cause == "removal":
        SharedLogins(database).remove("ada")
    else:
        with database.writing() as connection:
            if cause == "time":
                connection.execute(sessions.update().values(ends_at=datetime.now(timezone.utc)))
            else:
                mark_restored(connection)
    assert replicas[0].ask("/devices", cookie).getheader("Location") == "/login"


def test_a_failing_database_is_an_error_page_and_not_an_empty_fleet(replicas, cookie):
    def rename(old, new):
        with replicas[0].hub.database.writing() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    rename("members", "away")
    try:
        response = replicas[0].ask("/", cookie)
    finally:
        rename("away", "members")
    assert response.status == 503 and "storage failed" in response.text


def test_a_hub_on_the_network_serves_it_over_tls_and_names_the_certificate(state, caplog):
    caplog.set_level("INFO")
    with serving(state, 0, "hub.example.org"):
        port = int(re.search(r"Dashboard at https://hub\.example\.org:(\d+)", caplog.text)[1])
        shown = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(("127.0.0.1", port), timeout=60))
    assert hashlib.sha256(shown).digest().hex(":") in caplog.text
    assert "Nobody can sign in" in caplog.text
