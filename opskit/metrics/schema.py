"""Finding out which series a store has, and how they spell the nodes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opskit.metrics import queries
from opskit.metrics.labels import ADDRESS, HOST_LABELS, Hosts, Labels, as_exported
from opskit.metrics.promql import among, any_of, equal, like, selector
from opskit.metrics.signals import SOURCES, Exporter, Signal
from opskit.metrics.store import Session
from opskit.model.matchers import Matcher

POD_INFO = "kube_pod_info"
_DAY = 86400
_NAMES_KEPT_SECONDS = 300
_MARGIN = 1200
"""Seconds. The periods that one verdict asks about differ by less."""
_A_SELECTOR = 400
"""Aliases. More are spread over several selectors, in the same request."""
_EXPORTERS = ".*(?:dcgm|exporter).*"
# One series for each host is enough, and these are the ones that most stores have.
_WITNESSES = {
    Exporter.DCGM: (Signal.HOLDER, *Signal),
    Exporter.NODE: (Signal.BOOT, *Signal),
    Exporter.KUBE_STATE: (Signal.READY,),
}

Spelling = dict[str, set[tuple[str, str]]]
"""By node, the labels and values that stand for it."""


class _Learnt(NamedTuple):
    hosts: Hosts
    start: float
    end: float
    spellings: dict[Exporter, Spelling]


class Schema:
    """What one answer last found out. A distant store takes half a second for each round."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._names: tuple[float, float, frozenset[str]] = (0, 0, frozenset())
        self._learnt: _Learnt | None = None

    def names(self, start: float, end: float) -> frozenset[str]:
        since, until, names = self._names
        if not (names and start < until and since < end):
            gaps = len(self._session.gaps)
            names = metric_names(self._session, start, end)
            if len(self._session.gaps) == gaps:
                self._names = start, end, names
        return names

    def spellings(
        self, names: frozenset[str], hosts: Hosts, start: float, end: float
    ) -> dict[Exporter, Spelling]:
        """`hosts` learns the aliases that they use."""
        last = self._learnt
        if last and hosts.names <= last.hosts.names and last.start <= start and end <= last.end:
            hosts.learn_from(last.hosts)
            return last.spellings
        gaps = len(self._session.gaps)
        start = start - _MARGIN
        end = end + _MARGIN
        found = spellings(self._session, names, hosts, start, end)
        is_narrower = last and hosts.names < last.hosts.names
        if len(self._session.gaps) == gaps and not is_narrower:
            self._learnt = _Learnt(hosts, start, end, found)
        return found


def metric_names(session: Session, start: float, end: float) -> frozenset[str]:
    """Those of opskit's series that the store has for this cluster, around that time."""
    start = math.floor(start / _DAY) * _DAY
    end = math.ceil(end / _DAY) * _DAY
    wanted = {POD_INFO, *(name for source in SOURCES.values() for name in source.names)}

    def ask() -> frozenset[str]:
        match = selector("", among("__name__", wanted), *session.store.matchers)
        found = session.gather({"names": queries.metric_names([match], start, end)})
        return frozenset(wanted.intersection(found.get("names", ())))

    names, gaps = session.kept(("names", start, end), ask, _NAMES_KEPT_SECONDS)
    session.gaps += gaps
    return names


def spellings(
    session: Session, names: frozenset[str], hosts: Hosts, start: float, end: float
) -> dict[Exporter, Spelling]:
    """How each exporter's series knew these nodes in that time. It may have changed meanwhile."""
    candidates = {exporter: _witness(exporter, names) for exporter in Exporter}
    witnesses = {exporter: name for exporter, name in candidates.items() if name}
    found = _spellings(session, witnesses, hosts, hosts.names, start, end)
    by_address = (Exporter.DCGM, Exporter.NODE)
    lacking = {n for each in by_address if each in found for n in hosts.names - found[each].keys()}
    if lacking and POD_INFO in names and add_exporters(session, hosts, lacking, start, end):
        witnesses.pop(Exporter.KUBE_STATE, None)
        for exporter, more in _spellings(session, witnesses, hosts, lacking, start, end).items():
            for node, pairs in more.items():
                found.setdefault(exporter, {}).setdefault(node, set()).update(pairs)
    return found


def add_exporters(
    session: Session, hosts: Hosts, nodes: Iterable[str], start: float, end: float
) -> bool:
    """Learn the pods and addresses of the nodes' exporters. Says whether there were any.

    dcgm-exporter without NODE_NAME goes by its pod's name, and a deleted Node has no address.
    """
    selectors = (
        selector(
            POD_INFO,
            *session.store.matchers,
            among(f"{prefix}node", part),
            like(f"{prefix}pod", _EXPORTERS),
        )
        for part in _parts(nodes)
        for prefix in ("", "exported_")
    )
    found = session.gather({"pods": queries.label_sets(selectors, start, end)}).get("pods", [])
    for labels in as_exported(found):
        for label in ("pod", "pod_ip", "host_ip"):
            hosts.add(labels.get("node", ""), labels.get(label, ""))
    return bool(found)


def _witness(exporter: Exporter, names: frozenset[str]) -> str:
    sources = (SOURCES[signal] for signal in _WITNESSES[exporter])
    own = (name for source in sources if source.exporter is exporter for name in source.names)
    return next((name for name in own if name in names), "")


def _spellings(
    session: Session,
    witnesses: dict[Exporter, str],
    hosts: Hosts,
    nodes: Iterable[str],
    start: float,
    end: float,
) -> dict[Exporter, Spelling]:
    parts = _parts(hosts.aliases(nodes))
    requests = {
        exporter: queries.label_sets(
            _selectors(exporter, name, parts, session.store.matchers), start, end
        )
        for exporter, name in witnesses.items()
    }
    found = session.gather(requests)
    return {exporter: spelling(exporter, rows, hosts) for exporter, rows in found.items()}


def spelling(exporter: Exporter, rows: Iterable[Labels], hosts: Hosts) -> Spelling:
    found: Spelling = defaultdict(set)
    for labels in rows:
        if host := hosts.find(exporter, labels):
            node, label = host
            found[node].add((label, labels[label]))
    return dict(found)


def _selectors(
    exporter: Exporter, name: str, parts: list[list[str]], cluster: tuple[Matcher, ...]
) -> Iterator[str]:
    narrow = [equal("condition", "Ready")] if exporter is Exporter.KUBE_STATE else []
    for part in parts:
        for label in HOST_LABELS[exporter]:
            # A domain may follow a name, and a port an address.
            pattern = rf"\[?(?:{any_of(part)})\]?(?:[.:].*)?" if label == ADDRESS else ""
            host = like(label, pattern or rf"(?:{any_of(part)})(?:\..*)?")
            yield selector(name, *cluster, *narrow, host)


def _parts(names: Iterable[str]) -> list[list[str]]:
    ordered = sorted(names)
    return [ordered[start : start + _A_SELECTOR] for start in range(0, len(ordered), _A_SELECTOR)]
