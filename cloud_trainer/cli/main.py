"""`cloud-trainer`."""

from cloud_trainer.cli import hub, models
from edge_agent.cli.console import new_app, run

app = new_app("Train, tune and release screening models, and run the hub.")
for command in (*models.COMMANDS, *hub.COMMANDS):
    app.command()(command)


def main() -> None:
    run(app)
