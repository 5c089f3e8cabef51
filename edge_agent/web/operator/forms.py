"""What people do on the operator's site: read a scan, say whose it is, and acknowledge an urgent one."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from edge_agent.intake.pattern import EYES
from edge_agent.reads import Case, Correction, SecondRead
from edge_agent.store import Store
from edge_agent.web.site import see

ANONYMOUS = "the operator"


def case_in(store: Store, request: Request) -> Case:
    if not (case := store.cases.find(request.path_params["scan_id"])):
        raise HTTPException(404, "This device has no such scan.")
    return case


class Forms:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, request: Request) -> Response:
        result = case_in(self._store, request).result
        if result.status == "rejected":
            raise HTTPException(400, "This scan did not open, so there is nothing to read.")
        with _checking():
            read = SecondRead(
                scan_id=result.scan_id,
                task=result.task,
                label=_field(request, "label"),
                reader=request.state.user or _field(request, "reader"),
                read_at=datetime.now().astimezone(),
            )
            self._store.cases.add_read(read)
        following = self._store.cases.waiting("awaits_review", 1)
        return see(f"/review/{following[0].result.scan_id}" if following else "/review")

    def correct(self, request: Request) -> Response:
        result = case_in(self._store, request).result
        if not (patient_id := _field(request, "patient_id")):
            raise HTTPException(400, "Give the patient's ID.")
        with _checking():
            correction = Correction(
                scan_id=result.scan_id,
                patient_id=patient_id,
                accession=_field(request, "accession") or None,
                eye=EYES.get(_field(request, "eye")),
                author=request.state.user or ANONYMOUS,
            )
            if correction.apply(result) != result:
                self._store.cases.correct(correction)
        return see("/unassigned" if _field(request, "list") else f"/visits/{result.scan_id}")

    def acknowledge(self, request: Request) -> Response:
        """Only the scans that were on the screen, so that one that has just arrived is not waved through."""
        self._store.cases.acknowledge(_field(request, "scan_ids").split(), request.state.user or ANONYMOUS)
        return see("/")


def _field(request: Request, name: str) -> str:
    return str(request.state.form.get(name, "")).strip()


@contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise HTTPException(400, f"Nothing was saved: {error}.") from error
