"""Who this process acts for."""

import os

from opskit.cluster.live import LiveCluster
from opskit.model.journal import Person

_LONGEST_NAME = 100


def caller(cluster: LiveCluster) -> Person:
    """On a JupyterHub, many people may share one identity, and only the hub tells them apart."""
    given = os.environ.get("JUPYTERHUB_USER", "")
    printable = "".join(letter if letter.isprintable() else " " for letter in given)
    name = " ".join(printable.split())[:_LONGEST_NAME]
    return Person(cluster.identity, "" if name == cluster.identity else name)
