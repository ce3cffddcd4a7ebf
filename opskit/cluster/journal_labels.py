"""The labels by which a server finds the journals of one job or of some nodes.

Names are hashed, since a label holds only 63 characters. The first release wrote only the UID.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator

from opskit.cluster.reader import Reader, read_journals
from opskit.cluster.selectors import Selector, labelled, named
from opskit.config import Config
from opskit.model.gaps import Gap
from opskit.model.journal import Journal
from opskit.model.kinds import NODES

NODE_UID = "opskit.dev/node-uid"
_NODE = "opskit.dev/node"
_JOB = "job.opskit.dev/"
_NAMING = "opskit.dev/job-naming"
"""Which site frameworks the writer knew. A reader with others cannot trust its job labels."""


def labels_for(config: Config, node: str, jobs: Iterable[tuple[str, str]]) -> dict[str, str]:
    of_jobs = {_job_key(namespace, name): "" for namespace, name in jobs}
    return {**label_of_node(node), _NAMING: _naming(config), **of_jobs}


def label_of_node(node: str) -> dict[str, str]:
    return {_NODE: _digest(node)}


def on_or_unlabelled(node: str) -> tuple[str, str]:
    """Between them, these selectors leave out only what is labelled as another node's."""
    return f"!{_NODE}", f"{_NODE}={_digest(node)}"


def of_job(namespace: str, name: str) -> Iterator[Selector]:
    yield Selector(_job_key(namespace, name))


def of_unknown_jobs(config: Config) -> Iterator[Selector]:
    """Those whose labels do not say which jobs they met."""
    yield Selector(f"{_NAMING}!={_naming(config)}")


def journals_of_nodes(
    reader: Reader, names: Collection[str] | None
) -> tuple[list[Journal], tuple[Gap, ...]]:
    """As `read_journals`, for nodes of these names, or with None for all."""
    if names is None:
        return read_journals(reader)
    return read_journals(reader, _of_nodes(reader, names), nodes=names)


def _of_nodes(reader: Reader, names: Collection[str]) -> Iterator[Selector]:
    nodes = list(map(reader.read(NODES, only=named(names)).get, names))
    yield from labelled(_NODE, map(_digest, names))
    if all(nodes):
        yield from labelled(NODE_UID, (node.uid for node in nodes if node), also=f"!{_NODE}")
    else:  # Its UID has gone with it.
        yield from of_unknown_jobs(reader.config)


def _job_key(namespace: str, name: str) -> str:
    return _JOB + _digest(f"{namespace}/{name}")


def _naming(config: Config) -> str:
    return _digest(repr([(framework.name, framework.group) for framework in config.jobs]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
