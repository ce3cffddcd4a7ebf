"""Commands that start things: JupyterLab, a team's folder, the sandbox and the services."""

import logging
import shlex
import signal
import threading
import warnings
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import opskit
from opskit.cli.options import Context, Kubeconfig
from opskit.cli.output import say
from opskit.errors import StaleDataWarning

app = typer.Typer()
sandbox = typer.Typer(help="A local control plane with simulated machines.", no_args_is_help=True)
app.add_typer(sandbox, name="sandbox")
Folder = Annotated[Path, Option("--dir", help="Where it keeps its files.")]
Listen = Annotated[
    str, Option(help="HOST:PORT for /healthz, /readyz and /metrics. Port 0 is any free one.")
]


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
    settings: Annotated[
        Path | None, Option(help="Your opskit.toml, for its rules, evidence and actions.")
    ] = None,
) -> None:
    """Start a sandbox in the background, and print the variables that point at it."""
    from opskit.sandbox import folder as background

    folder = folder.resolve()
    background.up(folder, janitor, settings)
    kubeconfig, config = (shlex.quote(str(folder / name)) for name in ("kubeconfig", "opskit.toml"))
    say(f"export KUBECONFIG={kubeconfig} OPSKIT_CONFIG={config}")


@sandbox.command()
def down(folder: Folder) -> None:
    """Stop the sandbox that keeps its files in that folder."""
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

    stop = _as_a_service()
    cluster = opskit.connect(kubeconfig, context, writable=False)
    server = serve(settings, live(cluster).api)
    say(f"Serving the nodes of {cluster.context} on {server.address}")
    stop.wait()
    server.stop(grace=30)


@app.command()
def record(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the case files go.")],
    max_gib: Annotated[
        float, Option(min=0.001, max=1e6, help="The most that they may take up.")
    ] = 10,
    max_days: Annotated[float, Option(min=0.001, max=3650, help="How long each is kept.")] = 30,
    listen: Listen = "127.0.0.1:0",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Watch the cluster, read-only, and keep a case file of each job that fails or restarts."""
    from opskit.cluster.live import live
    from opskit.recorder.folder import Folder as CaseFolder
    from opskit.recorder.folder import Limits
    from opskit.recorder.meters import Meters
    from opskit.recorder.recorder import Recorder
    from opskit.support.health import serve

    stop = _as_a_service()
    warnings.simplefilter("ignore", StaleDataWarning)  # /readyz says so.
    cluster = live(opskit.connect(kubeconfig, context, writable=False))
    meters = Meters()
    limits = Limits(round(max_gib * 2**30), timedelta(days=max_days))
    recorder = Recorder(cluster, CaseFolder(folder.expanduser(), limits, meters), meters)
    port = serve(listen, meters.registry, recorder.why_not_alive, recorder.why_not_ready)
    recorder.start()
    address = f"http://{listen.rpartition(':')[0] or 'localhost'}:{port}"
    say(f"Recording {cluster.context} into {folder}. Its health is at {address}/readyz")
    recorder.run(stop)


@app.command()
def runner(
    adopt: Annotated[
        bool, Option("--adopt", help="Also take over what a kernel has left stalled.")
    ] = False,
    listen: Listen = "127.0.0.1:0",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Carry out the work that is submitted with --detach, and take over from dead runners."""
    from opskit.cluster.live import live
    from opskit.runner.logs import JsonLines
    from opskit.runner.runner import Runner, log
    from opskit.support.health import serve

    stop = _as_a_service(JsonLines())
    warnings.simplefilter("ignore", StaleDataWarning)  # It then asks the server itself.
    cluster = live(opskit.connect(kubeconfig, context))
    cluster.leaving = stop
    if cluster.webhook:
        cluster.webhook.check()
    running = Runner(cluster, adopt)
    port = serve(listen, running.meters.registry, running.why_not_alive, running.why_not_ready)
    facts = {"name": running.name, "cluster": cluster.context, "user": cluster.identity}
    log.info("started", extra={"facts": facts | {"port": port}})
    running.run()


def _as_a_service(lines: logging.Formatter | None = None) -> threading.Event:
    """Log to the standard error. The event is set when the process is asked to stop."""
    handler = logging.StreamHandler()
    handler.setFormatter(lines or logging.Formatter("%(asctime)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("opskit").setLevel(logging.INFO)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
