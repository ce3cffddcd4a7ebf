"""Commands that list the jobs, the findings or the offenders of one cluster or of several."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import opskit
from opskit.cli.options import (
    AllContexts,
    Contexts,
    Format,
    From,
    Kubeconfigs,
    Namespace,
    Output,
    one_or_several,
)
from opskit.cli.output import say, say_gaps, show
from opskit.errors import InvalidInput
from opskit.support.text import name_list

if TYPE_CHECKING:
    import pandas as pd

_MOST_OFFENDERS = 20
_ABOUT_RATES = "RATE is the chance of failing the next attempt, and LOW to HIGH its 90% interval."
_CONDITION = re.compile(r"^[\w./-]+=(?:True|False|Unknown)\b", re.MULTILINE)

app = typer.Typer()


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
    say_gaps(table)
    if name and found.empty:
        raise typer.Exit(1)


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
        say_gaps(table)


def _naming_the_check(message: str, raw: str) -> str:
    """One rule covers many conditions, and the table has no room for their whole text."""
    unnamed = [check for check in dict.fromkeys(_CONDITION.findall(raw)) if check not in message]
    return f"{message}: {name_list(unnamed)}" if unnamed else message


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
    say_gaps(table)
