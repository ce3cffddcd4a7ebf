"""One line with which a runbook opens a live cluster or a recording, as it is told."""

import os

from opskit.cluster.base import Cluster
from opskit.cluster.live import connect
from opskit.cluster.recorded import load


def open_cluster(dump: str | os.PathLike[str] | None = None, context: str | None = None) -> Cluster:
    """Load `dump`; else connect to `context`; else load $OPSKIT_FROM; else connect as kubectl."""
    source = dump or (None if context else os.environ.get("OPSKIT_FROM"))
    return load(source) if source else connect(context=context or None)
