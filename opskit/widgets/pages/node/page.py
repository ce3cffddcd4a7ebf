"""One node: who holds it, its findings, jobs, pods and history, and every action."""

from collections.abc import Iterable, Iterator

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.cluster.reader import twins_of
from opskit.detection import scan
from opskit.discovery import search
from opskit.errors import NotFound, Unavailable
from opskit.investigation import fleet
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.model.quantity import adapters
from opskit.remediation import Status, cordoned_by, statuses
from opskit.support.frames import cell_text, texts
from opskit.support.text import count
from opskit.widgets.actions.bar import ActionBar
from opskit.widgets.actions.locks import Locks
from opskit.widgets.actions.titles import action_link
from opskit.widgets.kit.controls import field
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    chip,
    fold,
    h,
    listing,
    muted,
    notice,
    row,
    tone_of,
)
from opskit.widgets.kit.links import Place, Target, node_links
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Section, Slot, new_key, problem
from opskit.widgets.pages.blame import Blame
from opskit.widgets.pages.documents import rma_button
from opskit.widgets.pages.fleet import no_monitor, not_checked
from opskit.widgets.pages.node.work import Work

_MOST_VERDICTS = 3
_CLEAN = notice(Tone.GOOD, "No findings.")
_UNJUDGED = notice(Tone.IDLE, "No monitor reports a fault. What its jobs logged is not known.")


class _OneNode(Section):
    def __init__(self, host: Host, cluster: Cluster, name: str) -> None:
        super().__init__(host)
        self.name = name
        self._cluster = cluster
        self._bar = ActionBar(host, cluster, "There is no node to act on.")
        self._blame = Blame(host, cluster, self._aim, _MOST_VERDICTS, name)
        self._work = Work(host, cluster, name, self._blame)
        self._locks = Locks(host, cluster, self.reload)
        self._foreign_lock = ""
        self._last: Status | None = None
        self._node: Node | None = None
        self._findings: list[Child] = []
        self._devices: list[Child] = []
        self._has_failed = False
        """Then its own findings say which repair it needs, and not a job's verdict."""
        self._missing: list[Child] = []
        self._not_found: NotFound | None = None
        self._packet = Slot(host)

    def failure(self) -> Exception | None:
        """A node that an action has removed is no mistake."""
        return super().failure() or (None if self._last else self._not_found)

    def parts(self) -> Iterable[Section]:
        return [self._bar, self._work, self._blame, self._locks] if self._node else [self._bar]

    def load(self) -> None:
        node = None
        not_found = None
        missing = []
        findings = []
        has_failed = False
        devices: list[Child] = []
        try:
            node = self._cluster.node(self.name)
            twins = [each.name for each in twins_of(self._cluster, node)]
            table = scan(self._cluster, nodes=[self.name])
            findings = list(_findings(table))
            has_failed = "failed" in set(table["outcome"])
            devices = list(_devices(self._cluster, node))
            if twins:
                said = "This machine is also registered as "
                findings.append(notice(Tone.WARN, said, node_links(twins), "."))
        except NotFound as error:
            not_found = error
            missing = self._instead(error)
        self._locks.on([self.name])
        last = self._last_action(node)
        with SCREEN:
            self._last = last
            self._foreign_lock = self._locks.foreign.get(self.name, "")
            self._node = node
            self._not_found = not_found
            self._missing = missing
            self._findings = findings
            self._has_failed = has_failed
            self._devices = devices
            self._aim()

    def _last_action(self, node: Node | None) -> Status | None:
        """If it explains a node that has gone, or one that was left out of service."""
        if node and node.ready and not node.cordoned:
            return None
        try:
            found = statuses(self._cluster, nodes=[self.name], finished=node is None)
        except Unavailable:
            return None
        last = next((s for s in found if not s.is_rollout and self.name in s.nodes), None)
        return last if last and not last.open and (not node or last.state != "succeeded") else None

    def _draw_last_action(self) -> Child:
        if (last := self._last) is None or self._bar.has_card(last.id):
            return None
        tone = Tone.IDLE if last.state == "succeeded" else Tone.WARN
        return notice(tone, "Last action: ", action_link(last), f", {last.state}. {last.message}")

    def _aim(self) -> None:
        verdicts = [] if self._has_failed else self._blame.verdicts
        advice = verdicts[0].next_action if verdicts else ""
        self._bar.aim([self.name] if self._node else [], advice=advice)

    def _instead(self, error: NotFound) -> list[Child]:
        try:
            near = dict.fromkeys(m.node for m in search(self._cluster, self.name) if m.node)
        except Unavailable:
            near = {}
        if not near:
            return [problem(error)]
        said = f"There is no node {self.name!r} in {self._cluster.context}. Did you mean:"
        return [notice(Tone.WARN, said), node_links(list(near), 8)]

    def draw(self) -> Iterator[Child]:
        if self._last and not self._node:
            yield notice(Tone.IDLE, f"There is no node {self.name} now.")
            yield row(rma_button(self._packet, self._cluster, self.name), key="gone")
            yield from self._packet.draw()
            yield self._draw_last_action()
        else:
            yield from self._missing
        if node := self._node:
            yield from self._facts(node)
            held = self._bar.open_on(node.name)
            for each in held:
                role = "In a rollout" if each.is_rollout else "Locked"
                tone = Tone.BAD if tone_of(each.state) is Tone.BAD else Tone.BUSY
                by = each.user and f", by {each.requester}"
                yield notice(tone, f"{role}: ", action_link(each), f"{by}, is {each.state}.")
            yield notice(Tone.BUSY, self._foreign_lock and f"{self._foreign_lock}.")
            yield notice(Tone.WARN, node.cordoned and f"Cordoned by {cordoned_by(node)}.")
            yield self._draw_last_action()
            yield from self._findings
            if not any((self._findings, held, self._foreign_lock, self._blame.verdicts)):
                yield _CLEAN if self._blame.is_known and not self._work.problem else _UNJUDGED
            yield self._blame.view()
        yield self._bar.view()
        yield self._work.view() if self._node else None
        yield _conditions(self._node) if self._node else None

    def _facts(self, node: Node) -> Iterator[Child]:
        topology = self._cluster.config.topology
        yield row(
            h("span.headline", node.name),
            chip(node.state, tone_of(node.state)),
            *self._devices,
            muted(" · ".join(filter(None, (topology.rack(node), topology.switch(node))))),
            h("span.grow"),
            rma_button(self._packet, self._cluster, node.name),
        )
        boot = node.boot_id and f"boot {node.boot_id}"
        yield h("p.muted.small", " · ".join(filter(None, (node.provider_id, boot))))
        yield from self._packet.draw()


def _devices(cluster: Cluster, node: Node) -> Iterator[Child]:
    def counted(usable: int, installed: int, what: str) -> Child:
        return chip(
            f"{usable} of {installed} {what}", Tone.GOOD if usable == installed else Tone.BAD
        )

    if node.gpu_capacity:
        yield counted(node.gpus, node.gpu_capacity, "GPUs")
    elif by_dra := int(fleet(cluster, [node.name], usage=False)["gpus"].sum()):
        yield chip(f"{count(by_dra, 'GPU')} usable, through DRA")
    else:
        yield chip("No GPUs")
    usable = adapters(node.status.allocatable)
    for name, installed in adapters(node.status.capacity).items():
        if installed:
            yield counted(usable.get(name, installed), installed, name)


def _conditions(node: Node) -> Child:
    """All of them, whether or not a rule knows them."""
    rows = [
        (each.type, each.status, cell_text(each.last_transition_time), each.message or each.reason)
        for each in node.status.conditions
    ]
    table = listing(("Condition", "Status", "Since (UTC)", "Says"), rows, most=len(rows))
    return bool(rows) and fold("conditions", count(len(rows), "condition"), table)


def _findings(table: pd.DataFrame) -> Iterator[Child]:
    for each in texts(table):
        since = each["since"] and f", since {each['since']} UTC"
        said = each["message"] or each["reason"]
        yield notice(
            tone_of(each["outcome"]) or Tone.WARN, said, muted(f" ({each['detector']}{since})")
        )
        yield each["raw"] not in ("", said) and h("pre", each["raw"])
    if table.attrs["not_monitored"]:
        yield no_monitor("this node")
    yield from not_checked(table.attrs["unchecked"])


class NodePage(Page):
    title = "Node"
    cluster: Cluster

    def __init__(self, host: Host, cluster: Cluster, name: str = "") -> None:
        super().__init__(host)
        self.cluster = cluster
        self._node = _OneNode(host, cluster, name) if name else None
        self._box = new_key()
        """A new one clears what was typed, which must not stand over another node's buttons."""

    @property
    def nodes(self) -> list[str]:
        return [self._node.name] if self._node else []

    def open(self, target: Target) -> bool:
        if target.place is Place.NODE:
            self._box = new_key()
            self._find(target.name)
        return target.place is Place.NODE

    def _find(self, name: str) -> None:
        if [name := name.strip()] != self.nodes:
            self._node = _OneNode(self.host, self.cluster, name) if name else None
            self.reload()

    def parts(self) -> Iterable[Section]:
        return [self._node] if self._node else []

    def main_part(self) -> Section | None:
        return self._node

    def load(self) -> None:
        if self._node is None:
            name = self._most_urgent()
            with SCREEN:
                self._node = self._node or _OneNode(self.host, self.cluster, name)

    def _most_urgent(self) -> str:
        failed = (
            scan(self.cluster).query("outcome == 'failed'").sort_values("since", ascending=False)
        )
        names = [*failed["node"], *(node.name for node in self.cluster.require(NODES).all())]
        if not names:
            raise NotFound(f"{self.cluster.context} has no nodes.")
        return str(names[0])

    def controls(self) -> Iterator[Child]:
        hint = "A node's name, then Enter"
        yield row(
            field(
                "Name", "node", "".join(self.nodes), on_enter=self._find, hint=hint, key=self._box
            )
        )

    def draw(self) -> Iterator[Child]:
        yield self._node.view() if self._node else None
