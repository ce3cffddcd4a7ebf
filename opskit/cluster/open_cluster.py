"""One line with which a runbook opens a live cluster or a recording, as it is told."""

import os

from opskit.cluster.base import Cluster


def open_cluster(dump: str | os.PathLike[str] | None = None, context: str | None = None) -> Cluster:
    """Load `dump`; else connect to `context`; else load $OPSKIT_FROM; else connect as kubectl."""
    source = dump or (None if context else os.environ.get("OPSKIT_FROM"))
    # Each way has imports that the other would only wait for.
    if source:
        from opskit.cluster.recorded import load

        return load(source)
    from opskit.cluster.live import connect

    return connect(context=context or None)
