"""Flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import opskit
from opskit.errors import InvalidInput


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


Kubeconfig = Annotated[Path | None, Option(help="As for kubectl.")]
Context = Annotated[str | None, Option(help="The kubeconfig context.")]
Namespace = Annotated[str | None, Option("--namespace", "-n", help="Look only here.")]
From = Annotated[Path | None, Option("--from", help="Read a snapshot or dump, and not a cluster.")]
Output = Annotated[Format, Option("--output", "-o", help="JSON is a list of rows.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask.")]


def source(kubeconfig: Path | None, context: str | None, dump: Path | None) -> "opskit.Cluster":
    if dump and (kubeconfig or context):
        raise InvalidInput("--from reads a file. Leave out --kubeconfig and --context.")
    if kubeconfig:
        return opskit.connect(kubeconfig, context)
    return opskit.open_cluster(dump, context)


def job_name(cluster: "opskit.Cluster", job: str, namespace: str | None) -> tuple[str, str]:
    given, _, name = job.rpartition("/")
    if given and namespace not in (None, given):
        raise InvalidInput(f"{job} is not in namespace {namespace}. Leave out -n.")
    return given or namespace or cluster.namespace, name
