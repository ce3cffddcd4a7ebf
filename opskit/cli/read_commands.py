"""Commands that only read."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import opskit
from opskit.cli.options import (
    Context,
    Format,
    From,
    Kubeconfig,
    Namespace,
    Output,
    job_name,
    opened,
    source,
)
from opskit.cli.output import say, say_gaps, show, show_rows
from opskit.errors import InvalidInput

if TYPE_CHECKING:
    import pandas as pd

_MOST_LOG_GROUPS = 8
_MOST_EVENTS = 15

app = typer.Typer()
Job = Annotated[str, Argument(metavar="NS/JOB", help="A job, or one of its pods.")]
Attempt = Annotated[int | None, Option(help="One attempt, counted from 1.")]


@app.command()
def placement(
    job: Job,
    live: Annotated[bool, Option("--live", help="Only pods that are Running or Pending.")] = False,
    attempt: Attempt = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dump: From = None,
    output: Output = Format.TABLE,
) -> None:
    """Show where each pod of a job ran."""
    from opskit.discovery.lookup import require_attempts
    from opskit.discovery.tables import placement_of

    cluster = opened(kubeconfig, context, dump).focus()
    table = placement_of(
        cluster, require_attempts(cluster, *job_name(cluster, job, namespace), attempt)
    )
    show(
        table[table["phase"].isin(["Running", "Pending"])] if live else table,
        output,
        "No pod is live.",
    )
    for number, coverage in table.attrs["coverage"].items():
        say(f"Attempt {number}: {coverage}.", sys.stderr)
    say_gaps(table)


@app.command(context_settings={"allow_extra_args": True})
def why(
    command: typer.Context,
    job: Job,
    attempt: Attempt = None,
    at: Annotated[
        str | None, Option(help='When it ran or failed: "2026-03-01 14:30" in UTC, or "20h" ago.')
    ] = None,
    logs: Annotated[bool, Option("--logs", help="Add the log tail of the first failures.")] = False,
    all_logs: Annotated[
        bool, Option("--all-logs", help="Read every log, even if a node's own fault settles it.")
    ] = False,
    attach: Annotated[
        list[Path] | None,
        Option(help="A kernel log, saved pod log or flight-recorder dump, or a folder of them."),
    ] = None,
    report: Annotated[
        Path | None, Option(help="Also write it to this .html or .md file, which is replaced.")
    ] = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dump: From = None,
    output: Output = Format.TABLE,
) -> None:
    """Say why a job failed, hangs or lags, and which node is to blame, if any."""
    from opskit.evidence.collect import Extras
    from opskit.investigation.answer import answer
    from opskit.investigation.result import Investigation

    more = list(map(Path, command.args))  # The shell expands `--attach logs/*` to many words.
    if more and not attach:
        raise InvalidInput(f"{more[0]} is one word too many. Give NS/JOB, and --attach for files.")
    files = [*(attach or ()), *more]
    cluster = opened(kubeconfig, context, dump)
    names = job_name(cluster, job, namespace)
    found = answer(
        cluster, *names, attempt, Extras(attach=files), logs="all" if all_logs else True, at=at
    )
    for path in files:
        if not path.expanduser().exists():
            say(f"Warning: {path} does not exist, so the verdict is without it.", sys.stderr)
    if report:
        Investigation(cluster, found).report(report)
    if output is not Format.TABLE:
        return show(_verdict_rows(Investigation(cluster, found)), output)
    say(f"{found}\n")
    if len(groups := list(found.log_groups())) > 1:
        show_rows(groups[:_MOST_LOG_GROUPS], wide="line")
        say("")
    if events := found.timeline():
        show_rows(events[:_MOST_EVENTS], wide="tie")
    if len(events) > _MOST_EVENTS:
        say(f"and {len(events) - _MOST_EVENTS} more, which --report has.")
    tails = Investigation(cluster, found).logs() if logs else {}
    for pod, text in tails.items():
        say(f"\n--- {pod}\n{text.rstrip()}")
    return None


def _verdict_rows(found: "opskit.investigation.Investigation") -> "pd.DataFrame":
    """A row for each suspect. The verdict needs one even where there is none."""
    rows = found.suspects.reindex(range(max(len(found.suspects), 1)))
    return rows.assign(
        verdict=str(found.verdict),
        summary=found.summary,
        next_step=found.next_step,
        quote=next(filter(None, found.evidence["quote"]), ""),
        gaps=" ".join(gap.detail for gap in found.gaps),
        notes=" ".join(note for note in found.notes if note not in found.caveats),
    )


@app.command()
def snapshot(
    out: Annotated[Path, Argument(help="The file to write, such as incident.json.gz.")],
    namespace: Annotated[
        list[str] | None, Option("--namespace", "-n", help="Only this one.")
    ] = None,
    logs: Annotated[bool, Option("--logs", help="Also save jobs' logs, redacted.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dump: From = None,
) -> None:
    """Save everything that the runbooks read, without secrets."""
    cluster = opened(kubeconfig, context, dump)
    missing = opskit.snapshot(cluster, out, namespaces=namespace or (), logs=logs)
    if dump and missing:
        say(f"Not captured, because {dump} lacks them: {', '.join(missing)}.", sys.stderr)
    else:
        for kind, reason in missing.items():
            say(f"Not captured ({kind}): {reason}", sys.stderr)
    say(f"Saved {out}.")
    if not logs:
        say("It has no logs, which a verdict often needs. Add --logs to save them.", sys.stderr)


@app.command()
def actions(
    rollout: Annotated[str | None, Argument(help="An id, to list its nodes or its steps.")] = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dump: From = None,
    output: Output = Format.TABLE,
) -> None:
    """List open and past actions. With -n, only those that met pods of that namespace."""
    from opskit.cli.one_action import show_all, show_one, without_the_bulk_of_rollouts
    from opskit.cluster.reader import read_journals

    cluster = opened(kubeconfig, context, dump)
    if rollout:
        show_one(cluster, rollout, output)
        return
    table = opskit.actions(cluster)
    if namespace:
        there = (
            j.id for j in read_journals(cluster)[0] if any(p.namespace == namespace for p in j.pods)
        )
        table = table[table["id"].isin(list(there))]
    elif output is Format.TABLE:
        table = without_the_bulk_of_rollouts(table)
    show_all(table, output)


@app.command()
def doctor(
    action: Annotated[
        list[str] | None, Option(metavar="KIND", help="Try only this kind. It may be repeated.")
    ] = None,
    detach: Annotated[
        bool, Option("--detach", help="Try actions as work that is left to the runner.")
    ] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dump: From = None,
    output: Output = Format.TABLE,
) -> None:
    """Check the connection and the settings. In a writable context, plan each kind of action too.

    It exits with 1 if an action would fail. It changes nothing.
    """
    from opskit.cli.doctor import examine

    table = examine(lambda: source(kubeconfig, context, dump), namespace, action or (), detach)
    show(table, output)
    raise typer.Exit(int((table["result"] == "failed").any()))
