"""One line with which a runbook opens a live cluster or a recording, as it is told."""

import os

from opskit.cluster.base import Cluster


def open_cluster(dump: str | os.PathLike[str] | None = None, context: str | None = None) -> Cluster:
    """Open a recording or a live cluster, whichever a runbook's parameters ask for.

    With neither argument, it loads the file that `$OPSKIT_FROM` names. Without that, it connects to
    the current context.

    Args:
        dump: A file for `load`. It comes before `context`.
        context: A context for `connect`.

    Returns:
        The `Cluster`.

    Raises:
        InvalidInput: As for `load` and `connect`.
        Unavailable: As for `connect`.

    Example:
        >>> opskit.open_cluster(dump="", context="opskit-sandbox").live
        True
    """
    source = dump or (None if context else os.environ.get("OPSKIT_FROM"))
    # Each way has imports that the other would only wait for.
    if source:
        from opskit.cluster.recorded import load

        return load(source)
    from opskit.cluster.live import connect

    return connect(context=context or None)
