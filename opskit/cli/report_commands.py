"""Commands that leave a document: an alert's triage, a handover and an RMA packet."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import opskit
from opskit.cli.options import Context, From, Kubeconfig, opened, require_one_source
from opskit.cli.output import say
from opskit.errors import InvalidInput

if TYPE_CHECKING:
    from opskit.reports.document import Document

app = typer.Typer()
Report = Annotated[
    Path | None, Option(help="Also write it to this .html or .md file, which is replaced.")
]


@app.command()
def triage(
    alert: Annotated[
        str, Argument(metavar="ALERT.json", help="Alertmanager's webhook body, or - for stdin.")
    ] = "-",
    *,
    out: Annotated[Path, Option(metavar="DIR", help="Where the files go. None is overwritten.")],
    post: Annotated[bool, Option("--post", help="Post the verdict to the webhook.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dump: From = None,
) -> None:
    """Investigate an alert, and leave a report, a snapshot and an executed runbook. It never acts.

    It exits with 1 if anything that the alert names could not be investigated.
    """
    from opskit.alerts.body import read_body
    from opskit.alerts.folder import Folder
    from opskit.alerts.triage import Runbooks, Triage, Where
    from opskit.cli.scaffold import runbooks
    from opskit.config import load_config

    require_one_source(kubeconfig, context, dump)
    if not (kubeconfig or context or dump) and os.environ.get("OPSKIT_FROM"):
        dump = Path(os.environ["OPSKIT_FROM"])
    body = read_body(_read(alert), "Standard input" if alert == "-" else alert)
    if not body.firing:
        say("Every alert in it is resolved, so there is nothing to investigate.")
        return
    config = load_config()
    shipped = {path.name: path for path in runbooks()}
    work = Triage(config, Folder(out), say)
    work.investigate(body, Where(kubeconfig, context, dump))
    if post:
        work.post()
    work.keep_the_evidence(
        Runbooks(
            job=Path(config.alerts.job_runbook or shipped["01-job-triage.ipynb"]),
            node=Path(config.alerts.node_runbook or shipped["03-node-remediation.ipynb"]),
        )
    )
    for problem in work.problems:
        say(f"Error: {problem}", sys.stderr)
    raise typer.Exit(1 if work.problems else 0)


def _read(alert: str) -> bytes:
    """One byte past the limit is enough to refuse it."""
    from opskit.support.strict import MOST_BYTES

    if alert == "-":
        if sys.stdin.isatty():
            raise InvalidInput("Name the alert's file, or pipe the alert to this command.")
        return sys.stdin.buffer.read(MOST_BYTES + 1)
    try:
        with Path(alert).expanduser().open("rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {alert}: {error.strerror}. Check the path.") from None


@app.command()
def handover(
    since: Annotated[
        str, Option(help='When the shift began: "8h" ago, or "2026-03-01 14:30" in UTC.')
    ] = "12h",
    report: Report = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dump: From = None,
) -> None:
    """Sum up for the next shift: changes, open actions, cordons and GPUs out of service."""
    _hand_out(opskit.handover(opened(kubeconfig, context, dump), since), report)


@app.command()
def rma(
    node: str,
    history: Annotated[
        list[Path] | None, Option(help="A snapshot, or a folder of them, with more of its past.")
    ] = None,
    report: Report = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dump: From = None,
) -> None:
    """Give one machine's identity, faults, repairs and failed jobs, redacted for its vendor."""
    from opskit.investigation.notes import about_the_gaps

    packet = opskit.rma(opened(kubeconfig, context, dump), node, *(history or ()))
    _hand_out(packet, report)
    for note in about_the_gaps(packet.gaps):
        say(note, sys.stderr)


def _hand_out(document: "Document", report: Path | None) -> None:
    saved = document.report(report) if report else None
    say(document)
    if saved:
        say(f"Saved {saved}.", sys.stderr)
