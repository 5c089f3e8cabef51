"""Posting transactions to a FHIR server."""

import hashlib
import json
import logging
import re
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from edge_agent.errors import DiascreenError
from edge_agent.gateway.fhir.codes import Json

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
LONGEST_PAUSE_SECONDS = 60
MAX_ANSWER_BYTES = 2**22
_TRY_AGAIN = (408, 409, 429, 500, 502, 503, 504)


class FhirServer:
    """`http.client` follows no redirect, so records and the token go only where `url` says."""

    def __init__(self, url: str, token: str | None = None) -> None:
        try:
            self._url = urlsplit(url.rstrip("/"))
            self._host, self._port = self._url.hostname or "", self._url.port
        except ValueError as error:
            raise DiascreenError(f"The FHIR server's URL is malformed: {error}.") from error
        local = self._url.scheme == "http" and self._host in ("localhost", "127.0.0.1", "::1")
        if (
            not (self._host and (local or self._url.scheme == "https"))
            or self._url.query
            or self._url.username
            or not re.fullmatch(r"[!-~]+", url)  # `http.client` would fail at each attempt, for ever
        ):
            raise DiascreenError(
                "Give the FHIR server's base URL, as https://HOST/PATH. Only this machine may be http."
            )
        self._headers = {"Content-Type": "application/fhir+json", "Accept": "application/fhir+json"}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise DiascreenError("The FHIR token holds a character that a header cannot.")
            self._headers["Authorization"] = f"Bearer {token}"

    @property
    def bookmark(self) -> str:
        """A follower's name for this server, so that a new server gets everything."""
        return f"fhir-{hashlib.sha256(self._url.geturl().encode()).hexdigest()[:12]}"

    def post(self, bundle: Json) -> None:
        """Returns once the server has committed it. Waits out an outage, and raises on a refusal."""
        pause = 1
        while problem := self._attempt(json.dumps(bundle).encode()):
            log.warning("The FHIR server did not take a record (%s). Trying again in %d s.", problem, pause)
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _attempt(self, body: bytes) -> str | None:
        connect = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        try:
            with closing(connect(self._host, self._port, timeout=TIMEOUT_SECONDS)) as connection:
                connection.request("POST", self._url.path or "/", body, self._headers)
                response = connection.getresponse()
                answer = response.read(MAX_ANSWER_BYTES)
        except (OSError, HTTPException) as error:
            return str(error) or type(error).__name__
        if response.status in _TRY_AGAIN:
            return f"status {response.status}"
        # The answer is not quoted, because it may name the patient. A login page is a 200 too.
        if response.status != 200 or b'"transaction-response"' not in answer:
            raise DiascreenError(
                f"The FHIR server did not commit a transaction (status {response.status}). Check the URL, "
                "the token and its log, then follow again: nothing was skipped."
            )
        return None
