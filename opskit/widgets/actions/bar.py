"""The row of buttons for the chosen nodes, with its plan and whatever is under way on them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from opskit.cluster.base import Change, Cluster
from opskit.errors import Unavailable
from opskit.investigation import suggested_repair
from opskit.model.kinds import NODES
from opskit.remediation import Catalog, Status, statuses
from opskit.widgets.actions import runs
from opskit.widgets.actions.plan_card import PlanCard
from opskit.widgets.actions.progress import ProgressCard
from opskit.widgets.actions.titles import action_link, is_a_journal
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import Child, Tone, at_most, h, muted, notice, row, state
from opskit.widgets.kit.links import node_links
from opskit.widgets.kit.section import SCREEN, Host, Section, new_key

_MOST_CARDS = 3
_MOST_LINES = 4
_INSPECT = "inspect"


@dataclass
class _Aim:
    """It is replaced whole when other nodes are chosen, and its plan goes with it."""

    nodes: tuple[str, ...] = ()
    are_claims: bool = False
    advice: str = ""
    """The kind that a verdict asks for. It outranks the node's own findings."""
    why_none: str = ""
    suggestion: tuple[str, tuple[str, ...]] = ("", ())
    card: PlanCard | None = None
    key: str = field(default_factory=new_key)


class ActionBar(Section):
    period = 2
    loading = ""

    def __init__(self, host: Host, cluster: Cluster, why_none: str, *, titled: bool = True) -> None:
        super().__init__(host)
        self.catalog = Catalog(cluster.config)
        self._cluster = cluster
        self._titled = titled
        self._why_none = why_none
        self._aim = _Aim(why_none=why_none)
        self._statuses: list[Status] = []
        self._unreadable = ""
        self._cards: dict[str, ProgressCard] = {}
        """Of each action that was seen open on the chosen nodes, until it is dismissed."""

    def aim(
        self,
        nodes: Iterable[str],
        *,
        advice: str = "",
        are_claims: bool = False,
        why_none: str = "",
    ) -> bool:
        """Returns whether that changed anything."""
        new = _Aim(tuple(sorted(set(nodes))), are_claims, advice, why_none or self._why_none)
        old = self._aim
        if (new.nodes, new.are_claims, new.why_none) == (old.nodes, old.are_claims, old.why_none):
            if old.card and old.advice not in ("", advice):
                old.card.withdraw("the verdict's advice has changed")
            old.advice = advice
            return False
        self._aim = new
        self.reload()
        return True

    def plan(self, kind: str) -> None:
        aim = self._aim
        aim.card = PlanCard(
            self.host,
            self._cluster,
            self.catalog.named(kind),
            aim.nodes,
            partial(self._faulty_gpus, aim.nodes),
            on_start=self._started,
            on_discard=partial(setattr, aim, "card", None),
        )

    def open_on(self, node: str) -> list[Status]:
        return [each for each in self._statuses if each.open and node in each.nodes]

    def has_card(self, id: str) -> bool:
        return any(card.id == id for card in self._shown_cards())

    @property
    def why_not(self) -> str:
        return "" if self._cluster.live else "This is a recording, so actions are off."

    def concerns(self, change: Change) -> bool:
        node = change.new or change.old
        ours = change.kind is NODES and (node is None or self._aim.nodes == (node.name,))
        return ours or is_a_journal(change)

    def parts(self) -> Iterable[Section]:
        return [*filter(None, [self._aim.card]), *self._cards.values()]

    def load(self) -> None:
        aim = self._aim
        unreadable = ""
        suggestion = self._suggestion(aim.nodes)
        try:
            found = list(map(runs.as_known_here, statuses(self._cluster, ids=list(self._cards))))
        except Unavailable as error:
            found = []
            unreadable = str(error) if self._cluster.live else ""
        with SCREEN:
            aim.suggestion = suggestion
            self._statuses = found
            self._unreadable = unreadable
            single = len(aim.nodes) == 1
            here = set(aim.nodes)
            for each in found:
                fits = not each.is_rollout if single else not each.rollout
                if each.open and fits and not here.isdisjoint(each.nodes):
                    self._watch(each.id)

    def _suggestion(self, nodes: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
        if len(nodes) != 1 or not self._cluster.read(NODES).get(nodes[0]):
            return "", ()
        return suggested_repair(self._cluster, nodes[0])

    def _faulty_gpus(self, nodes: tuple[str, ...]) -> tuple[str, ...]:
        return self._suggestion(nodes)[1]

    def _watch(self, id: str) -> None:
        if id not in self._cards:
            dismiss = partial(self._dismiss, id)
            self._cards = {id: ProgressCard(self.host, self._cluster, id, dismiss), **self._cards}

    def _dismiss(self, id: str) -> None:
        self._cards = {key: card for key, card in self._cards.items() if key != id}

    def _started(self, card: PlanCard, id: str) -> None:
        self._watch(id)
        self.reload()
        if self._aim.card is card:
            self._aim.card = None

    def _shown_cards(self) -> list[ProgressCard]:
        """With no node chosen they all stay, since a node that is terminated leaves its table."""
        here = set(self._aim.nodes)
        elsewhere = {s.id for s in self._statuses if here and here.isdisjoint(s.nodes)}
        ended = {s.id for s in self._statuses if not s.open}
        cards = [card for id, card in self._cards.items() if id not in elsewhere]
        # An old "Verified" under a new plan or action would be read as its result.
        if self._aim.card or any(card.id not in ended for card in cards):
            cards = [card for card in cards if card.id not in ended]
            return cards[:_MOST_CARDS]
        return cards[:1]

    def draw(self) -> Iterator[Child]:
        aim = self._aim
        cards = self._shown_cards()
        names = ", ".join(aim.nodes) if aim.are_claims else node_links(aim.nodes)
        on = [muted(" on "), names, muted(" ·")] if aim.nodes else []
        yield h(
            ".stack.act",
            h(
                ".stack",
                h("", self._titled and h("strong", "Act"), *on, muted(f" {self._hint()}")),
                row(*self._buttons()),
                aim.card.view() if aim.card else None,
                key=aim.key,
            ),
            *(notice(Tone.WARN, problem) for problem in self.catalog.problems),
            notice(Tone.WARN, self._unreadable and f"Open actions are unknown. {self._unreadable}"),
            *(card.view() for card in cards),
            *self._others({card.id for card in cards}),
            aria_label="Act",
            role="group",
        )

    @property
    def _suggested(self) -> str:
        kind = self._aim.advice or self._aim.suggestion[0]
        return "cordon" if kind == _INSPECT else kind if kind in self.catalog.specs else ""

    def _hint(self) -> str:
        aim = self._aim
        if self.why_not or not aim.nodes:
            return self.why_not or aim.why_none
        if not self._suggested or self.open_on(aim.nodes[0]):
            return "A button shows its plan first."
        then = ", then have it inspected" if self._suggested == "cordon" else ""
        label = self.catalog.label(self._suggested)
        return f"Suggested: {label}{then}. A button shows its plan first."

    def _buttons(self) -> Iterator[Child]:
        aim = self._aim
        free = bool(aim.nodes) and not self.open_on(aim.nodes[0])
        for spec in self.catalog.specs.values():
            if spec.subject.is_node != aim.are_claims:
                yield button(
                    spec.label,
                    partial(self.plan, spec.name),
                    key=spec.name,
                    style="primary" if free and spec.name == self._suggested else "",
                    why_not=self.why_not or ("" if aim.nodes else aim.why_none),
                    pressed=aim.card is not None and aim.card.spec is spec,
                )

    def _others(self, with_cards: set[str]) -> Iterator[Child]:
        lines = [
            h(
                "p",
                action_link(each),
                " ",
                state(each.state),
                muted(each.user and f" · {each.requester}"),
            )
            for each in self._statuses
            if each.id not in with_cards
            if each.id in self._cards or (each.open and not each.rollout)
        ]
        if lines:
            yield h(".small", h("p.muted", "Other actions"), *at_most(_MOST_LINES, lines, "action"))
