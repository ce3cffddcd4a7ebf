"""Every node, on a rack map and in a table."""

from collections import Counter
from collections.abc import Iterable, Iterator

import pandas as pd

from opskit.cluster.base import Change, Cluster
from opskit.discovery import jobs
from opskit.errors import InvalidInput, NotFound, did_you_mean
from opskit.investigation import Investigation, fleet
from opskit.model.selectors import parse_selector
from opskit.support.text import count
from opskit.widgets.actions.bar import ActionBar
from opskit.widgets.actions.locks import Locks
from opskit.widgets.kit.controls import Values, field, form, submit
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    chip,
    h,
    muted,
    notice,
    row,
    tone_of,
    worst_first,
)
from opskit.widgets.kit.grid import Column, Grid, node_column
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Section
from opskit.widgets.pages.blame import Blame
from opskit.widgets.pages.racks import RackMap, Tile

_MOST_VERDICTS = 12
NOT_MONITORED = "not monitored"
_HEALTHS = ("failed", "error", "warning", NOT_MONITORED, "healthy")
_SELECTED = ["node", "rack", "state", "health", "gpus", "used", "action", "findings", "uid"]


def _state_tone(state: str) -> Tone | None:
    """A tick beside every Ready would hide the few that are not."""
    return None if state == "Ready" else tone_of(state)


def _health_tone(health: str) -> Tone | None:
    return Tone.IDLE if health == NOT_MONITORED else tone_of(health)


def health_shown(nodes: pd.DataFrame) -> "pd.Series[str]":
    """Of rows from `fleet`. A node that nothing watches is not called healthy."""
    return nodes["health"].mask(
        _is_unwatched(nodes) & (nodes["health"] == "healthy"), NOT_MONITORED
    )


def _is_unwatched(nodes: pd.DataFrame) -> "pd.Series[bool]":
    return ~nodes["monitored"].astype("boolean").fillna(value=True).astype(bool)


HEALTH = Column("health shown", "health", tone=_health_tone, in_csv="health")
STATE = Column("state", tone=_state_tone)
_COLUMNS = (
    node_column(),
    HEALTH,
    "rack",
    STATE,
    Column("in use", "GPUs used"),
    Column("action", "needs"),
    Column("remarks", "findings"),
)


def tile_of(node: str, rack: str, health: str, state: str, remarks: str, *, held: bool) -> Tile:
    is_watched = health != NOT_MONITORED
    tone = (tone_of(health) or Tone.IDLE) if is_watched else Tone.GOOD
    if tone is Tone.GOOD:
        tone = Tone.BUSY if held else Tone.GOOD if state == "Ready" else Tone.IDLE
    return Tile(node, rack, tone, ". ".join(filter(None, (health, state, remarks))), is_watched)


class _FailedJobs(Section):
    """Never drawn. It lists every job, so it goes by the clock and not by each pod's change."""

    period = 60

    def __init__(self, host: Host, cluster: Cluster, blame: Blame) -> None:
        super().__init__(host)
        self._cluster = cluster
        self._blame = blame

    def concerns(self, change: Change) -> bool:
        return False

    def load(self) -> None:
        self._blame.judge(jobs(self._cluster, failed=True))


def _with_blame(nodes: pd.DataFrame, verdicts: dict[str, Investigation]) -> pd.DataFrame:
    """Where a monitor has failed a node, its findings say more."""
    unnoticed = nodes[nodes["node"].isin(list(verdicts)) & (nodes["health"] != "failed")]
    for place, node, findings in unnoticed[["node", "findings"]].itertuples():
        why = verdicts[node]
        said = ". ".join(filter(None, (f"Blamed for {why.job}", findings)))
        nodes.loc[place, ["health", "action", "findings"]] = ["failed", why.next_action, said]
    return nodes


class _Nodes(Section):
    """Those that one selector matches."""

    period = 10
    loading = "Reading the nodes…"

    def __init__(self, host: Host, cluster: Cluster, selector: str, blame: Blame) -> None:
        super().__init__(host)
        self._blame = blame
        self.selector = selector
        self.grid = Grid(
            "Nodes",
            _COLUMNS,
            height=8,
            empty="No node matches." if selector else "The cluster has no nodes.",
            on_select=self._aim,
        )
        self._cluster = cluster
        self._map = RackMap(self.grid.pick_nodes)
        self._bar = ActionBar(host, cluster, "Select a node, or several for a rollout.")
        self._locks = Locks(host, cluster, self.reload)
        self._chosen: set[str] = set()
        self._names: list[str] = []
        self._tally: list[Child] = []
        self._wants_all = False
        self.grid.show(pd.DataFrame(columns=[*_SELECTED, "remarks", "in use", HEALTH.name]))

    def parts(self) -> Iterable[Section]:
        return [self._bar, self._locks]

    def load(self) -> None:
        nodes = _with_blame(fleet(self._cluster, self._matching()), self._blame.against())
        held = self._locks.on(set(nodes["node"].tolist()))
        unchecked = nodes.attrs["unchecked"]
        nodes[HEALTH.name] = health_shown(nodes)
        facts = (
            nodes[each].tolist() for each in ("node", "rack", HEALTH.name, "state", "findings")
        )
        tiles = []
        remarks = []
        for node, rack, health, state, findings in zip(*facts, strict=True):
            remarks.append(". ".join(filter(None, (held.get(node), findings))))
            tiles.append(tile_of(node, rack, health, state, remarks[-1], held=node in held))
        used = nodes["used"].astype("string").fillna("?")
        rows = nodes[_SELECTED].assign(remarks=remarks)
        rows["in use"] = (used + " of " + nodes["gpus"].astype("string")).replace("? of 0", "")
        rows[HEALTH.name] = nodes[HEALTH.name]
        order = sorted(
            range(len(tiles)), key=lambda n: (worst_first(tiles[n].tone), tiles[n].is_watched)
        )
        tally = [row(*_counts(nodes)), _about_monitors(nodes), *not_checked(unchecked)]
        with SCREEN:
            self._names = nodes["node"].tolist()
            self._tally = tally
            self.grid.show(rows.iloc[order])
            self._map.show(tiles)
            self._aim()
            if self._wants_all:
                self.select_all()

    def _matching(self) -> list[str] | None:
        if not self.selector:
            return None
        wanted = parse_selector(self.selector)
        nodes = self._cluster.nodes()
        names = [node.name for node in nodes if wanted.matches(node.labels)]
        if names or self._tally:  # Those that it matched have gone, which is no mistake.
            return names
        key = self.selector.partition("=")[0]
        known = {f"{k}={v}" for node in nodes[:500] for k, v in node.labels.items() if key in k}
        valued = (f"{k}={v}" for n in nodes for k, v in n.labels.items() if v == self.selector)
        if label := next(valued, ""):
            raise NotFound(f"A selector names its label too. Did you mean {label}?")
        advice = did_you_mean(self.selector, known) or " Check the labels, or clear the selector."
        raise NotFound(f"No node matches {self.selector!r}.{advice}")

    def select_all(self) -> None:
        self._wants_all = not self._tally
        self.grid.select("node", self._names)

    def _aim(self) -> None:
        self._chosen = set(self.grid.values_of("node"))
        one = len(self._chosen) == 1 and self._chosen <= self._blame.against().keys()
        self._bar.aim(self._chosen, advice="".join(self.grid.values_of("action")) if one else "")

    def draw(self) -> Iterator[Child]:
        yield from self._tally
        yield self._map.draw(self._chosen)
        yield self.grid.draw()
        yield self._bar.view()


def _counts(nodes: pd.DataFrame) -> Iterator[Child]:
    counts = Counter(nodes[HEALTH.name].tolist())
    yield from (
        chip(f"{counts[each]:,} {each}", _health_tone(each)) for each in _HEALTHS if counts[each]
    )
    if cordoned := int(nodes["state"].astype(str).str.endswith("cordoned").sum()):
        yield chip(f"{cordoned:,} cordoned", Tone.IDLE)
    total = f"{nodes['gpus'].sum():,} GPUs"
    yield muted(
        total if nodes["used"].isna().any() else f"{nodes['used'].sum():,} of {total} in use"
    )


def _about_monitors(nodes: pd.DataFrame) -> Child:
    unwatched = int(_is_unwatched(nodes).sum())
    with_gpus = int(nodes["monitored"].count())
    if not unwatched:
        return None
    if unwatched == with_gpus > 1:
        return no_monitor("any of these nodes")
    # The chips count a node that has a finding by that finding.
    found = unwatched - int((nodes[HEALTH.name] == NOT_MONITORED).sum())
    besides = f" ({found:,} with a finding)" if found else ""
    return no_monitor(f"{unwatched:,} of {count(with_gpus, 'GPU node')}{besides}")


def no_monitor(where: str) -> Child:
    said = f"GPU health is not monitored on {where}, so a fault may not show."
    return notice(Tone.IDLE, f"{said} `opskit doctor` has the fix.")


def not_checked(unchecked: dict[str, str]) -> Iterator[Child]:
    by_reason: dict[str, list[str]] = {}
    for name, why in unchecked.items():
        by_reason.setdefault(why, []).append(name)
    for why, names in by_reason.items():
        yield notice(Tone.WARN, f"Not checked ({', '.join(names)}): {why}")


class FleetPage(Page):
    title = "Fleet health"
    loading = ""
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster, selector: str = "") -> None:
        super().__init__(host)
        self.cluster = cluster
        self._blame = Blame(host, cluster, lambda: self._nodes.reload(), _MOST_VERDICTS)
        self._failed = _FailedJobs(host, cluster, self._blame)
        self._nodes = _Nodes(host, cluster, selector, self._blame)

    @property
    def grid(self) -> Grid:
        return self._nodes.grid

    def parts(self) -> Iterable[Section]:
        return [self._nodes, self._failed, self._blame]

    def main_part(self) -> Section:
        return self._nodes

    def follow_up(self) -> Section:
        return self._nodes  # With the verdicts, which the map does not wait for.

    def draw(self) -> Iterator[Child]:
        nodes = self._nodes
        hint = "A label selector, such as topology.kubernetes.io/rack=rack-5; then Enter"
        only = field("Only", "selector", nodes.selector, on_enter=self._narrow, hint=hint)
        yield form(
            row(only, submit("Select all of these", self._select_all, key="all")), key="only"
        )
        yield nodes.view()
        if not self._blame.is_known or self._failed.problem:
            yield h("p.muted.small", "What failed jobs logged is not known, and is not counted.")

    def _select_all(self, values: Values) -> None:
        """Of the selector that is in the box, whether or not Enter was pressed."""
        if not (selector := values.get("selector", "").strip()):
            raise InvalidInput(
                "Give a selector first. An empty one never means every node. For the rows that "
                "pass the table's filter, press Ctrl-A in the table."
            )
        self._narrow(selector)
        self._nodes.select_all()

    def _narrow(self, selector: str) -> None:
        if selector.strip() != self._nodes.selector:
            self._nodes = _Nodes(self.host, self.cluster, selector.strip(), self._blame)
            self.host.wake()
