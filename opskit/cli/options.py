"""Flags that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import opskit
from opskit.cli.output import Format as Format
from opskit.cli.output import say
from opskit.errors import InvalidInput
from opskit.support.notes import notes_in_brief

Kubeconfig = Annotated[Path | None, Option(help="As for kubectl.")]
Context = Annotated[str | None, Option(help="The kubeconfig context.")]
Kubeconfigs = Annotated[
    list[Path] | None, Option(help="As for kubectl. Several give every context of each.")
]
Contexts = Annotated[list[str] | None, Option(help="The kubeconfig context. It may be repeated.")]
AllContexts = Annotated[bool, Option("--all-contexts", help="Read every context's cluster.")]
Namespace = Annotated[str | None, Option("--namespace", "-n", help="Look only here.")]
From = Annotated[Path | None, Option("--from", help="Read a snapshot or dump, and not a cluster.")]
Output = Annotated[Format, Option("--output", "-o", help="JSON is a list of rows.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask.")]


def require_one_source(kubeconfig: object, context: object, dump: Path | None) -> None:
    if dump and (kubeconfig or context):
        raise InvalidInput("--from reads a file. Leave out --kubeconfig and --context.")


def source(kubeconfig: Path | None, context: str | None, dump: Path | None) -> "opskit.Cluster":
    require_one_source(kubeconfig, context, dump)
    if kubeconfig:
        return opskit.connect(kubeconfig, context)
    return opskit.open_cluster(dump, context)


def opened(kubeconfig: Path | None, context: str | None, dump: Path | None) -> "opskit.Cluster":
    """An answer from a file that was cut, or read only in part, must not pass for a whole one."""
    cluster = source(kubeconfig, context, dump)
    for line in notes_in_brief(cluster.notes):
        say(line, sys.stderr)
    return cluster


def one_or_several(
    kubeconfigs: list[Path] | None,
    contexts: list[str] | None,
    all_contexts: bool,
    dump: Path | None,
) -> "opskit.Cluster | opskit.Clusters":
    files = kubeconfigs or []
    names = contexts or []
    if not (all_contexts or files[1:] or names[1:]):
        return opened(next(iter(files), None), next(iter(names), None), dump)
    require_one_source(files, names or all_contexts, dump)
    if all_contexts and names:
        raise InvalidInput("--all-contexts takes every one. Leave it out, or leave out --context.")
    return opskit.connect_all(names, files)


def job_name(cluster: "opskit.Cluster", job: str, namespace: str | None) -> tuple[str, str]:
    given, _, name = job.rpartition("/")
    if given and namespace not in (None, given):
        raise InvalidInput(f"{job} is not in namespace {namespace}. Leave out -n.")
    return given or namespace or cluster.namespace, name
