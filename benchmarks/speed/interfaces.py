"""Every task through every interface, on small, large and ten-times inputs; and photos beside a series."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.speed.cases import SIZES, Case, train_mri, write_cases
from benchmarks.speed.figures import Row, Run, going_on
from benchmarks.speed.inputs import camera_photos
from benchmarks.speed.load import drive
from benchmarks.speed.ways import Agent, Way, by_command, in_python, running_agent
from tests.fleet import RunningHub

COLUMNS = ("`predict`", "Python", "folder", "DICOM", "gRPC", "MQTT uplink", "gRPC uplink", "page")


def measure(run: Run) -> Iterator[Row | str]:
    cases = list(write_cases(run.folder / "cases", 2 if run.quick else len(SIZES)))
    with going_on(failures := []):
        train_mri(run.folder / "mri")
    mri = run.folder / "mri" / "mri.bundle"
    models = {"retina": run.bundle, "ecg": "ecg", "cardiac-mri": str(mri), "heart-risk": "heart-risk"}
    if not mri.exists():
        del models["cardiac-mri"]
    table = _Table([case for case in cases if case.task in models], failures)

    table.time({"`predict`": by_command(models)}, warm=False)
    with going_on(failures):
        table.time({"Python": in_python(models)})
    with going_on(failures), running_agent(run.folder / "folder", models) as agent:
        table.time({"folder": agent.by_folder})
    with going_on(failures), running_agent(run.folder / "dicom", models) as agent:
        table.time({"DICOM": agent.by_dicom})
    with going_on(failures), running_agent(run.folder / "grpc", models) as agent:
        table.time({"gRPC": agent.by_grpc, "page": agent.on_page})
        series = [case for case in table.cases if case.task == "cardiac-mri"]
        yield from _beside(agent, series[-1], camera_photos(run.data)[0])
    with going_on(failures), RunningHub(run.folder / "hub") as hub:
        for column, uplink in (("MQTT uplink", "mqtt"), ("gRPC uplink", "grpc")):
            hub.enrol(run.folder / f"by-{uplink}" / "home", uplink)
            with (
                going_on(failures),
                running_agent(run.folder / f"by-{uplink}", models, uplink) as agent,
            ):
                table.time({column: agent.to_hub})
    yield f"Seconds for one synthetic input, once.\n\n{table}"
    yield from set(failures)


def _beside(agent: Agent, series: Case, photos: list[bytes]) -> Iterator[Row]:
    alone = drive(agent.send, photos, 1, lambda number: number < len(photos))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent.by_grpc, series)
        beside = drive(agent.send, photos, 1, lambda number: not number or not running.done())
    running.result()
    for name, statistic in (("median", median), ("worst", max)):
        measure = f"A photo's {name} latency beside an MRI of {series.described}"
        yield Row(measure, "ms", [1000 * statistic(beside)], [1000 * statistic(alone)], "alone")


class _Table:
    def __init__(self, cases: list[Case], failures: list[str]) -> None:
        self.cases, self._failures = cases, failures
        self._cells: dict[tuple[str, str, str], str] = {}

    def time(self, ways: dict[str, Way], warm: bool = True) -> None:
        for case in self.cases:
            for column, way in ways.items() if warm or case.size != SIZES[0] else ():
                with going_on(self._failures):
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
