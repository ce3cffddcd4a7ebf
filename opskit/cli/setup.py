"""Commands that start things: JupyterLab, a team's folder, the sandbox and the provider."""

import logging
import shlex
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import opskit
from opskit.cli.options import Context, Kubeconfig
from opskit.cli.output import say

app = typer.Typer()
sandbox = typer.Typer(help="A local control plane with simulated machines.", no_args_is_help=True)
app.add_typer(sandbox, name="sandbox")
Folder = Annotated[Path, Option("--dir", help="Where it keeps its files.")]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    extra: typer.Context,
    demo: Annotated[bool, Option("--demo", help="On a sandbox, in ./opskit-demo.")] = False,
) -> None:
    """Open JupyterLab on the runbooks in this folder. Other flags go to JupyterLab."""
    from opskit.cli import jupyter

    raise typer.Exit(jupyter.demo(extra.args) if demo else jupyter.here(extra.args))


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Write the runbooks, settings, a rule file and their tests. Nothing is overwritten."""
    from opskit.cli.scaffold import write_team_folder

    for path, written in write_team_folder(folder):
        say(f"{'Wrote' if written else 'Kept your'} {path}")
    say(f"Next: cd {shlex.quote(str(folder))} && opskit doctor && opskit lab")
    say("Before you make a context writable, pin it with the `cluster_uid` that doctor prints.")


@sandbox.command()
def up(
    folder: Folder,
    janitor: Annotated[
        bool, Option("--janitor", help="Simulate NVSentinel's janitor too.")
    ] = False,
) -> None:
    """Start a sandbox in the background, and print the variables that point at it."""
    from opskit.sandbox import folder as background

    background.up(folder := folder.resolve(), janitor)
    kubeconfig, config = (shlex.quote(str(folder / name)) for name in ("kubeconfig", "opskit.toml"))
    say(f"export KUBECONFIG={kubeconfig} OPSKIT_CONFIG={config}")


@sandbox.command()
def down(folder: Folder) -> None:
    """Stop it."""
    from opskit.sandbox import folder as background

    say("Stopped." if background.down(folder) else "It was not running.")


@app.command()
def provider(
    settings: Annotated[Path, Argument(help="The provider's own TOML file.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Serve the CSP gRPC service, with the aws or the command backend."""
    from opskit.cluster.live import live
    from opskit.provider.settings import serve

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("opskit").setLevel(logging.INFO)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    cluster = opskit.connect(kubeconfig, context, writable=False)
    server = serve(settings, live(cluster).api)
    say(f"Serving the nodes of {cluster.context} on {server.address}")
    stop.wait()
    server.stop(grace=30)
