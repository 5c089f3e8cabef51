"""What all three commands share: options, output and exit codes."""

import json
import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_agent.errors import DiascreenError
from edge_agent.wording import NOT_A_DEVICE as NOT_A_DEVICE

Home = Annotated[
    Path, typer.Option("--home", envvar="DIASCREEN_HOME", file_okay=False, help="Where the state is kept.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]


def default_home(role: str) -> Path:
    return Path.home() / ".diascreen" / role


def new_app(description: str) -> typer.Typer:
    # Typer's own tracebacks can print local variables, which may identify a patient.
    return typer.Typer(
        help=description, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("diascreen"))
        raise typer.Exit


def shared_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def run(app: typer.Typer) -> None:
    """Run a command. A fault that the user can mend is one line on stderr, and exit code 1."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for package in ("edge_agent", "cloud_trainer"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app()
    except (DiascreenError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print("\n".join(map(_printable, message.splitlines())), file=sys.stderr, flush=True)


def ask_password() -> str:
    """From the terminal, or else the first line of stdin: an argument would show in the list of processes."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def report(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, int], as_json: bool) -> None:
    """Print each row as it comes: whole as JSON, or its `columns` (name to width) as a table."""
    for number, row in enumerate(rows):
        if as_json:
            print(json.dumps(row), flush=True)
            continue
        if number == 0:
            _print_line(list(columns), columns.values())
        _print_line([_cell(row.get(name)) for name in columns], columns.values())


def _print_line(cells: Sequence[str], widths: Iterable[int]) -> None:
    print("  ".join(map(str.ljust, cells, widths)).rstrip(), flush=True)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else _printable(str(value))


def _printable(text: str) -> str:
    """Escape control characters, so that a file name or a patient ID cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
