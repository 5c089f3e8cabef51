"""Every task through every interface, on small, large and ten-times inputs; and photos beside a series."""

import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

from benchmarks.speed.cases import SIZES, Case, train_mri, write_cases
from benchmarks.speed.figures import Row, Run
from benchmarks.speed.inputs import camera_photos
from benchmarks.speed.load import drive
from benchmarks.speed.ways import Agent, Way, by_command, in_python, running_agent
from tests.fleet import RunningHub

COLUMNS = ("`predict`", "Python", "folder", "DICOM", "gRPC", "MQTT uplink", "gRPC uplink", "page")


def measure(run: Run) -> Iterator[Row | str]:
    training = train_mri(run.folder / "mri")
    cases = list(write_cases(run.folder / "cases", 2 if run.quick else len(SIZES)))
    training.wait(200)
    mri = run.folder / "mri" / "mri.bundle"
    models = {"retina": run.bundle, "ecg": "ecg", "cardiac-mri": str(mri), "heart-risk": "heart-risk"}
    if not mri.exists():
        del models["cardiac-mri"]
        yield "**The MRI model could not be trained.**"
    table = _Table([case for case in cases if case.task in models])

    table.time({"`predict`": by_command(models)}, warm=False)
    with _going_on():
        table.time({"Python": in_python(models)})
    with _going_on(), running_agent(run.folder / "folder", models) as agent:
        table.time({"folder": agent.by_folder})
    with _going_on(), running_agent(run.folder / "dicom", models) as agent:
        table.time({"DICOM": agent.by_dicom})
    with _going_on(), running_agent(run.folder / "grpc", models) as agent:
        table.time({"gRPC": agent.by_grpc, "page": agent.on_page})
        series = [case for case in table.cases if case.task == "cardiac-mri"]
        yield from _beside(agent, series[-1], camera_photos(run.data)[0])
    with _going_on(), RunningHub(run.folder / "hub") as hub:
        for column, uplink in (("MQTT uplink", "mqtt"), ("gRPC uplink", "grpc")):
            hub.enrol(run.folder / f"by-{uplink}" / "home", uplink)
            with _going_on(), running_agent(run.folder / f"by-{uplink}", models, uplink) as agent:
                table.time({column: agent.to_hub})
    yield f"Seconds for one synthetic input, once.\n\n{table}"


def _beside(agent: Agent, series: Case, photos: list[bytes]) -> Iterator[Row]:
    alone = drive(agent.send, photos, 1, lambda number: number < len(photos))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent.by_grpc, series)
        beside = drive(agent.send, photos, 1, lambda number: not number or not running.done())
    running.result()
    for name, statistic in (("median", median), ("worst", max)):
        measure = f"A photo's {name} latency beside an MRI of {series.described}"
        yield Row(measure, "ms", [1000 * statistic(beside)], [1000 * statistic(alone)], "alone")


@contextmanager
def _going_on() -> Iterator[None]:
    """What fails is marked in the table, and costs no other cell."""
    try:
        yield
    except Exception:
        traceback.print_exc()


class _Table:
    def __init__(self, cases: list[Case]) -> None:
        self.cases = cases
        self._cells: dict[tuple[str, str, str], str] = {}

    def time(self, ways: dict[str, Way], warm: bool = True) -> None:
        for case in self.cases:
            for column, way in ways.items() if warm or case.size != SIZES[0] else ():
                with _going_on():
                    started = time.perf_counter()
                    status = way(case)
                    cell = f"{time.perf_counter() - started:.3f}" + ("" if status == "ok" else f" ({status})")
                    self._cells[case.task, case.size, column] = cell if status else ""

    def __str__(self) -> str:
        lines = [["task", "input", *COLUMNS], ["---", "---", *["--:"] * len(COLUMNS)]]
        for case in self.cases:
            if case.size != SIZES[0]:
                cells = (self._cells.get((case.task, case.size, column), "**failed**") for column in COLUMNS)
                lines.append([case.task, case.described, *cells])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)
