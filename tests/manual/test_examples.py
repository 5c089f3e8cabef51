"""Each page's examples run, in its order, against a real hub, agent and gateway on loopback.

Commands run in this process, which spares each its imports. Those that serve for ever, cost minutes, or need
a GPU or another machine are only parsed, by test_references.py.
"""

import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cloud_trainer.cli.main import app as trainer
from edge_agent.bundle.archive import starters
from edge_agent.cli.agent import app as agent
from edge_agent.cli.gateway import app as gateway
from tests import hearts
from tests.commands import system_program
from tests.edge_agent.agents import Agent, bytes_of, dicom_of
from tests.fleet import RunningHub, batch_of, deliver, graded
from tests.manual.pages import PAGES, SHELLS, commands, examples

APPS = {"edge-agent": agent, "cloud-trainer": trainer, "hospital-gateway": gateway}
RUN = {
    "edge-agent": "predict enroll login results status doctor install",
    "cloud-trainer": "evaluate export invite login release releases rollback pack fleet audit keys backup "
    "restore retrain",
    "hospital-gateway": "enroll results visits label correct erase",
}
NOT_HERE = re.compile(r"tensorrt|--every|--backbone|--fhir-server|\b(DATA|BUNDLE|LABELS|SITE|DIR|N)\b|\$")
SCAN_ID = "[0-9a-f]{32}"


class Clinic:
    """One site, `north`. A file that an example names is made for it, by its ending."""

    def __init__(self, stack, root, request):
        self.fixture = request.getfixturevalue
        self.photos, self.bundle = self.fixture("photo_files"), self.fixture("bundle_file")
        flags = ("--model", self.bundle, "--dicom-port", 0, "--grpc-port", 0)
        self.agent = stack.enter_context(Agent(root / "agent", *flags))
        self.hub = stack.enter_context(RunningHub(root / "hub"))
        self.root, self.homes = root, {"edge-agent": self.agent.home, "cloud-trainer": self.hub.home}
        self.homes["hospital-gateway"] = root / ".diascreen/gateway"
        self.hub.enrol(self.homes["hospital-gateway"], "north", role="gateway")
        self.hub.enrol(self.agent.home, "north")
        self.device, _ = self.hub.new_member("north"), self.hub.new_member("south")
        self.agent.ready()

    def prepare(self, page):
        """The hub gets each scan that the page names, and its CSV example becomes a file."""
        blocks = list(examples(page))
        named = {scan for _, text, _ in blocks for scan in re.findall(SCAN_ID, text)}
        if named:
            deliver(self.device, batch_of(*(graded(scan, 3, patient_id="0012345") for scan in named)))
        self.table = next((text for language, text, _ in blocks if language == "csv"), None)

    def provide(self, name, command=""):
        file = Path(name)
        if file.exists() or file.is_absolute() or ".." in file.parts:
            return
        if name.endswith("/"):
            file.mkdir(parents=True)
            self._fill(file)
        elif file.suffix == ".bundle":
            shutil.copy(self.fixture("mri") / "mri.bundle" if "mri" in name else starters()["retina"], file)
        elif file.suffix == ".jpg":
            shutil.copy(self.photos[3], file)
        elif file.suffix == ".dcm":
            file.write_bytes(bytes_of(dicom_of(self.photos[2])))
        elif file.suffix == ".xlsx":
            import openpyxl

            workbook = openpyxl.Workbook()
            for line in (hearts.HEADER, hearts.WELL, hearts.ILL):
                workbook.active.append(line.split(","))
            workbook.save(file)
        elif file.suffix == ".csv":
            labels = [f"{photo},{number % 5},p{number}" for number, photo in enumerate(self.photos)]
            file.write_text(self.table if command == "label" else "\n".join(["file,grade,patient", *labels]))

    def _fill(self, folder):
        if folder.name == "printouts":
            (folder / "ecg.png").write_bytes(hearts.encoded(hearts.printout()))
        elif folder.name == "series":
            hearts.write_pair(folder, "heart", hearts.phantom("NOR", 99)[0])
        else:
            shutil.copy(self.photos[3], folder)

    def run(self, words):
        """Whether it is one that runs here."""
        program, *arguments = words
        if program in ("echoscu", "storescu") and arguments[:2] == ["127.0.0.1", "11112"]:
            for name in arguments[2:]:
                self.provide(name)
            peer = self.agent.status().dicom.split(":")
            subprocess.run([system_program(program), *peer, *arguments[2:]], check=True, timeout=120)
            return True
        outside = NOT_HERE.search(" ".join(words)) or any(word.startswith(("/", "~")) for word in arguments)
        if outside or not arguments or arguments[0] not in RUN.get(program, "").split():
            return False
        home, command = self.homes[program], arguments[0]
        for before, word in zip(words, arguments, strict=False):
            if before not in ("--out", "--heatmap", "--home"):
                self.provide(word, command)
        if command == "enroll":
            role = "device" if program == "edge-agent" else "gateway"
            home = Path(role).absolute()
            arguments = [self.hub.invite("north", role=role) if w == "TOKEN" else w for w in arguments]
        typed = "a long password\n" if command == "login" else "y\n"
        done = CliRunner().invoke(APPS[program], arguments, typed, {"DIASCREEN_HOME": str(home)}, False)
        assert done.exit_code == 0, f"{' '.join(words)}\n{done.output}"
        return True

    def execute(self, text, names):
        """Whether it runs here: it may dial only the test's agent."""
        if re.search(r"://|[\w.-]+:\d{2,5}\b[\"']", text.replace("127.0.0.1:8001", "")):
            return False
        for name in re.findall(r"[\"']([\w/.-]+)[\"']", text):
            self.provide(name)
        exec(text.replace("127.0.0.1:8001", self.agent.status().grpc), names)
        return True


@pytest.fixture(scope="module")
def site(tmp_path_factory, request):
    with ExitStack() as stack:
        yield Clinic(stack, tmp_path_factory.mktemp("manual"), request)


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))])
def test_the_examples_run(page, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(site.root))
    site.prepare(page)
    ran, names, earlier = [], {"file": site.photos[0]}, []
    for language, text, runnable in examples(page):
        if runnable and language == "python":
            ran.append(site.execute(text, names))
        elif runnable and language in SHELLS:
            # A step that an earlier block has is shared by two ways to do one thing.
            steps = [words for words in commands(text) if words not in earlier]
            ran, earlier = ran + list(map(site.run, steps)), earlier + steps
    print(f"Ran {sum(ran)} of {len(ran)}.")
    assert any(ran) or page not in ("README.md", "docs/clinic.md", "docs/gateway.md", "docs/hub.md")
