"""All that the manual names exists: each link, command, option, script and target. Nothing here is run."""

import ast
import re
import runpy
import subprocess
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import tomli
import typer

from cloud_trainer.cli.main import app as trainer
from edge_agent.cli.agent import app as agent
from edge_agent.cli.gateway import app as gateway
from edge_agent.intake.pattern import PathPattern
from tests.conftest import ROOT
from tests.manual.pages import PAGES, PROGRAMS, SHELLS, anchors, commands, examples, inline, links

SOURCES = r"(benchmarks|deploy|docs|proto|recipes|tests)/[\w./-]*"
OURS = dict(zip(PROGRAMS, map(typer.main.get_command, (agent, trainer, gateway)), strict=True))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parse(command, arguments):
    """By the real parser, with an empty file for each that is named. N stands for a number."""
    if hasattr(command, "commands") and arguments != ["--help"]:
        assert arguments[0] in command.commands, f"there is no command {arguments[0]}"
        command, arguments = command.commands[arguments[0]], arguments[1:]
    words = ["1" if word == "N" else word.lstrip("/~").replace("../", "") for word in arguments]
    for word in words:
        if re.fullmatch(r"\w[\w/.-]*\.[a-z]+|FILE", word):
            Path(word).parent.mkdir(parents=True, exist_ok=True)
            Path(word).touch()
        elif re.fullmatch(r"\w[\w/.-]*/|DATA|DIR", word):
            Path(word).mkdir(parents=True, exist_ok=True)
    return {} if "--help" in words else command.make_context("manual", words).params


@cache
def benchmark(name):
    """Its parser, if it has one that importing it does not start."""
    file = ROOT / name
    if "typer.Typer(" in file.read_text():
        return typer.main.get_command(runpy.run_path(str(file))["app"])
    return None


def check(words):
    for word in words:
        assert not re.fullmatch(SOURCES, word) or (ROOT / word).exists(), f"there is no {word}"
    program = words[0].split("/")[-1]
    # After `docker exec`, `kubectl exec`, `sudo` or `torchrun`.
    ours = next((at for at, word in enumerate(words[:-1]) if word.split("/")[-1] in OURS), None)
    if ours is not None:
        if pattern := parse(OURS[words[ours].split("/")[-1]], words[ours + 1 :]).get("pattern"):
            PathPattern(pattern)
    elif program == "make":
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        assert {word for word in words[1:] if not re.search("^-|=", word)} <= set(targets)
    elif program == "pip":
        from pip._internal.commands import create_command

        create_command(words[1]).parse_args(words[2:])
    elif program.startswith("python") and words[1] == "-m" and words[2].startswith(("benchmarks", "tests")):
        module = ROOT / words[2].replace(".", "/")
        assert module.with_suffix(".py").exists() or (module / "__main__.py").exists()
    elif program.startswith("python") and words[1].startswith("benchmarks/") and benchmark(words[1]):
        parse(benchmark(words[1]), words[2:])
    if program == "torchrun":
        from torch.distributed.run import parse_args

        parse_args(words[1:])


@pytest.mark.parametrize("page", PAGES)
def test_examples_parse(page):
    for language, text, _ in examples(page):
        if language == "python":
            ast.parse(text)
        elif language == "toml":
            tomli.loads(text)
        elif language in SHELLS:
            subprocess.run(["bash", "-n"], input=text, text=True, check=True, timeout=60)
            for words in commands(text):
                check(words)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_options_in_the_prose_exist(page):
    for span in inline(page, "code_inline"):
        program, name, *rest = [*span.content.split(), "", ""]
        if program in OURS and re.fullmatch("[a-z]+", name):
            assert name in OURS[program].commands, span.content
            known = {flag for p in OURS[program].commands[name].params for flag in p.opts + p.secondary_opts}
            assert set(re.findall(r"--[\w-]+", " ".join(rest))) <= known | {"--help"}, span.content


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    def resolves(link):
        target = ((ROOT / page).parent / unquote(link.path)) if link.path else ROOT / page
        anchor = target.suffix == ".md" and unquote(link.fragment)
        return target.exists() and (not anchor or anchor in anchors(target))

    assert not [
        link.geturl() for link in map(urlsplit, links(page)) if not link.scheme and not resolves(link)
    ]


@pytest.mark.parametrize(
    "line",
    [
        "edge-agent rnu",
        "edge-agent run --wacth photos",
        "docker exec agent edge-agent run --uplink smtp",
        "cloud-trainer train labels.csv",
        "make tset",
        "python benchmarks/lost.py",
    ],
)
def test_a_wrong_line_is_noticed(line):
    [words] = commands(line)
    with pytest.raises(Exception, match=r"no command|No such option|smtp|Missing|tset|lost"):
        check(words)
