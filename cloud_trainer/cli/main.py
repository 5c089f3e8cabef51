"""`cloud-trainer`."""

import os
import sys
from collections.abc import Callable

from cloud_trainer.cli import demo, evaluate, export, hub, models, releases, reproduce, retrain
from edge_agent.cli.console import new_app, run, shared_options

app = new_app("Train, tune and release screening models, and run the hub.")
app.callback()(shared_options)
_COMMANDS: tuple[Callable[..., None], ...] = (
    *models.COMMANDS,
    export.export,
    evaluate.evaluate,
    *hub.COMMANDS,
    *releases.COMMANDS,
    retrain.retrain,
    reproduce.reproduce,
    demo.demo,
)
for command in _COMMANDS:
    app.command()(command)


def main() -> None:
    # torch's threads spin as they wait for each other, which all but stops them once a core is busy.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        run(app)
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error.name} is missing. Install diascreen[cloud]: in a clone, `make setup`.")
