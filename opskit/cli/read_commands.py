"""Commands that only read."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import opskit
from opskit.cli.options import (
    AllContexts,
    Context,
    Contexts,
    Format,
    From,
    Kubeconfig,
    Kubeconfigs,
    Namespace,
    Output,
    job_name,
    one_or_several,
    opened,
    source,
)
from opskit.cli.output import say, show, show_rows
from opskit.errors import InvalidInput
from opskit.support.text import name_list

if TYPE_CHECKING:
    import pandas as pd

_MOST_LOG_GROUPS = 8
_MOST_EVENTS = 15
_MOST_OFFENDERS = 20
_ABOUT_RATES = "RATE is the chance of failing the next attempt, and LOW to HIGH its 90% interval."
_CONDITION = re.compile(r"^[\w./-]+=(?:True|False|Unknown)\b", re.MULTILINE)

app = typer.Typer()
Job = Annotated[str, Argument(metavar="NS/JOB", help="A job, or one of its pods.")]
Attempt = Annotated[int | None, Option(help="One attempt, counted from 1.")]


@app.command()
def jobs(
    name: Annotated[
        str | None, Argument(metavar="[JOB]", help="Find this job or pod, in any namespace.")
    ] = None,
    node: Annotated[str | None, Option(help="Only the jobs on this node.")] = None,
    since: Annotated[
        str | None, Option(help='Also the jobs that are gone, since a time or an age such as "2d".')
    ] = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfigs = None,
    context: Contexts = None,
    all_contexts: AllContexts = False,
    dump: From = None,
    output: Output = Format.TABLE,
) -> None:
    """List the jobs of every framework, or find one. It can look in several clusters."""
    from opskit.discovery.matches import jobs_matching

    if sum(map(bool, (name, node, since))) > 1:
        raise InvalidInput("Give only one of a job's name, --node and --since.")

    def listed(cluster: "opskit.Cluster") -> "pd.DataFrame":
        if name:
            return jobs_matching(cluster, name)
        if not node:
            return opskit.jobs(cluster, namespace, since=since)
        table = opskit.jobs_on(cluster, node)
        if table.empty:
            cluster.node(node)
        return table

    where = one_or_several(kubeconfig, context, all_contexts, dump)
    table = listed(where) if isinstance(where, opskit.Cluster) else where.table(listed)
    found = table[table["namespace"] == namespace] if namespace else table
    show(found, output, f"No job or pod is named {name!r}." if name else "No jobs.")
    _say_gaps(table)
    if name and found.empty:
        raise typer.Exit(1)


@app.command()
def offenders(
    history: Annotated[
        list[Path] | None, Option(help="A snapshot, or a folder of them, to count too.")
    ] = None,
    kubeconfig: Kubeconfigs = None,
    context: Contexts = None,
    all_contexts: AllContexts = False,
    dump: From = None,
    output: Output = Format.TABLE,
) -> None:
    """Rank the machines that have been in failed jobs, in one cluster or in several."""
    where = one_or_several(kubeconfig, context, all_contexts, dump)
    if isinstance(where, opskit.Cluster):
        table = opskit.repeat_offenders(where, *(history or ()))
    else:
        table = where.repeat_offenders(*(history or ()))
    wide = "machine ran_with fleet_rate"
    if isinstance(where, opskit.Cluster) and table["cluster"].nunique() < 2:
        wide += " cluster"
    failed = table[table["failed"] > 0]
    first = failed[["cluster", *failed.columns.drop("cluster")]].head(_MOST_OFFENDERS)
    shown = first if output is Format.TABLE else failed
    show(shown, output, "No machine has been in a failed job.", wide)
    if more := len(failed) - len(shown):
        say(f"and {more:,} more, which `-o csv` has.", sys.stderr)
    if output is Format.TABLE and len(shown):
        usual = f"{table['fleet_rate'].iloc[0]:.3g}"
        say(
            f"{_ABOUT_RATES} It starts at the fleet's {usual}, and moves as evidence mounts.",
            sys.stderr,
        )
    say(table.attrs["coverage"], sys.stderr)
    _say_gaps(table)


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
    _say_gaps(table)


def _say_gaps(table: "pd.DataFrame") -> None:
    from opskit.investigation.notes import about_the_gaps

    missing = table.attrs.get("missing", ())
    for gap in table.attrs["gaps"]:
        if gap.source in missing:
            say(f"Left out: {gap.detail}", sys.stderr)
    for note in about_the_gaps([gap for gap in table.attrs["gaps"] if gap.source not in missing]):
        say(note, sys.stderr)


@app.command()
def scan(
    rules: Annotated[
        list[Path] | None, Option(help="Use this rule file, and not the defaults.")
    ] = None,
    cel: Annotated[
        list[str] | None, Option(help="Use this expression, and not the defaults.")
    ] = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfigs = None,
    context: Contexts = None,
    all_contexts: AllContexts = False,
    dump: From = None,
    output: Output = Format.TABLE,
) -> None:
    """Find broken nodes, in one cluster or in several.

    With -n, only among the nodes that have a pod of that namespace.
    """
    from opskit.detection.monitors import not_monitored

    chosen: list[opskit.Detector] = [
        rule for path in rules or () for rule in opskit.load_rules(path)
    ]
    chosen += map(opskit.CelDetector, cel or ())

    def scanned(cluster: "opskit.Cluster") -> "pd.DataFrame":
        table = opskit.scan(cluster, chosen if rules or cel else None)
        if namespace:
            theirs = {"*", *(pod.node_name for pod in cluster.pods(namespace))}
            table = table[table["node"].isin(theirs)]
            table.attrs["not_monitored"] = [n for n in table.attrs["not_monitored"] if n in theirs]
        return table

    where = one_or_several(kubeconfig, context, all_contexts, dump)
    table = scanned(where) if isinstance(where, opskit.Cluster) else where.table(scanned)
    for name, why in table.attrs.get("unchecked", {}).items():
        say(f"Not checked ({name}): {why}", sys.stderr)
    if output is Format.TABLE:
        table = table.assign(message=list(map(_naming_the_check, table["message"], table["raw"])))
    show(table, output, "No findings.", wide="reason xid gpu_uuid pci_id raw")
    if unwatched := table.attrs.get("not_monitored"):
        say(not_monitored(unwatched), sys.stderr)
    if not isinstance(where, opskit.Cluster):
        _say_gaps(table)


def _naming_the_check(message: str, raw: str) -> str:
    """One rule covers many conditions, and the table has no room for their whole text."""
    unnamed = [check for check in dict.fromkeys(_CONDITION.findall(raw)) if check not in message]
    return f"{message}: {name_list(unnamed)}" if unnamed else message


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
