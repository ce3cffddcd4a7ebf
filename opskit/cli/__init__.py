"""The `opskit` command. Each command imports what it needs, so that `--help` is instant."""

import sys

import typer

from opskit.cli import action_commands, list_commands, read_commands, report_commands, setup
from opskit.cli.output import say
from opskit.errors import OpskitError

app = typer.Typer(
    help="Investigate and repair GPU nodes on Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (setup, list_commands, read_commands, report_commands, action_commands):
    app.add_typer(commands.app)


def main() -> None:
    try:
        app()
    except OpskitError as error:
        say(f"Error: {error}", sys.stderr)
        sys.exit(1)
