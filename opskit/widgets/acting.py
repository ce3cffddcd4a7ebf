"""The buttons: plan, confirm, follow."""

import itertools
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.detection.findings import findings
from opskit.errors import ActionRefused, InvalidInput
from opskit.investigation.overview import suggestion
from opskit.remediation import ActionSpec, Plan, RolloutPlan, plan, plan_rollout
from opskit.remediation.engine.blocker import refuse
from opskit.support.frames import cell_text
from opskit.support.text import some
from opskit.widgets.elements import Child, button, checkbox, choice, field, h, notice
from opskit.widgets.following import Following
from opskit.widgets.header import mode_chip
from opskit.widgets.plan_cards import phrase, plan_card, python_call
from opskit.widgets.table import Selecting
from opskit.widgets.view import Gesture


@dataclass
class _Draft:
    """Replaced whenever the nodes or options change, so a slow plan lands on no newer choice."""

    nodes: list[str]
    kind: str = ""
    options: dict[str, Any] = default(default_factory=dict)
    plan: Plan | RolloutPlan | None = None
    refusal: str = ""
    serial: int = default(default_factory=itertools.count().__next__)
    """A new draft gets new fields, or they would go on showing what was typed for the last."""


class ActionPanel(Following):
    """Acts on the given nodes, or on the `node` column of what is selected in another view."""

    _how_to_select = "Select a node, or several for a rollout."

    def __init__(self, cluster: Cluster, nodes: Selecting | Iterable[str] = ()) -> None:
        super().__init__("Act", cluster)
        self._draft = _Draft([])
        self._confirming = threading.Lock()
        self._main = self._view()
        if isinstance(nodes, Selecting):
            nodes.on_select(self._target_rows)
            self._target_rows(nodes.selected)
        else:
            self.target(nodes)
        self._open(self._main)

    def target(self, nodes: Iterable[str]) -> None:
        """Aim at other nodes. A plan that is on screen is discarded; a running action goes on."""
        names = sorted({nodes} if isinstance(nodes, str) else set(nodes))
        if names != self._draft.nodes:
            self._draft, self._error = _Draft(names), ""
            self._wake()

    def _target_rows(self, rows: pd.DataFrame) -> None:
        if "node" not in rows:
            raise InvalidInput("The table has no `node` column to act on. Add or rename one.")
        self.target(" ".join(map(cell_text, rows["node"])).replace(",", " ").split())

    def _heading(self) -> list[Child]:
        nodes = self._draft.nodes
        return [
            h("strong", f"on {some(nodes, 6)}") if nodes else None,
            h("span.muted", f"in {self._cluster.context}"),
            mode_chip(self._cluster),
        ]

    def _suggestion(self, nodes: list[str]) -> tuple[str, tuple[str, ...]]:
        if len(nodes) != 1 or self._cluster.get_nodes(nodes).errors:
            return "", ()
        return suggestion(findings(self._cluster, only=nodes).by_node().get(nodes[0], []))

    def _draw(self) -> None:
        draft, cluster = self._draft, self._cluster
        label, why_not = self._catalog.label, "" if draft.nodes else self._how_to_select
        why_not = why_not if cluster.live else "This is a recording, so actions are off."
        suggested = self._suggestion(draft.nodes)[0]
        buttons = (
            button(
                spec.label,
                "plan",
                spec.name,
                style="primary" if spec.name == suggested else "",
                why_not=why_not,
                on=spec.name == draft.kind,
            )
            for spec in self._offered()
        )
        advice = f"Suggested: {label(suggested).lower()}." if suggested not in ("", "none") else ""
        hint = why_not or f"{advice} A button shows its plan first.".strip()
        call = python_call(draft.kind, draft.nodes, draft.options) if draft.nodes else ""
        self._main.show(
            h(".row", *buttons, h("span.muted", hint), data_key="kinds"),
            *(notice("warn", problem) for problem in self._catalog.problems),
            _options(self._catalog.named(draft.kind), draft) if draft.kind else None,
            plan_card(draft.plan, label(draft.kind), draft.nodes, cluster.context, call)
            if draft.plan
            else None,
            notice("bad", draft.refusal),
            *self._cards(),
        )

    def _offered(self) -> list[ActionSpec]:
        return self._catalog.for_nodes

    def _on_plan(self, gesture: Gesture) -> None:
        nodes, kind = self._draft.nodes, gesture.argument
        gpus = ",".join(self._suggestion(nodes)[1]) if self._catalog.named(kind).choose_gpus else ""
        self._plan(_Draft(nodes, kind, {"gpus": gpus} if gpus else {}))

    def _on_options(self, gesture: Gesture) -> None:
        given = {name: gesture.values.get(name) for name in ("gpus", "route", "reserve")}
        options = {name: value for name, value in given.items() if value and value != "automatic"}
        self._plan(_Draft(self._draft.nodes, self._draft.kind, options))

    def _plan(self, draft: _Draft) -> None:
        if draft.nodes != self._draft.nodes:
            return
        self._draft = draft
        self._wake()
        self._working("Planning")
        if len(draft.nodes) == 1:
            draft.plan = plan(self._cluster, draft.kind, draft.nodes[0], **draft.options)
        else:
            draft.plan = plan_rollout(self._cluster, draft.kind, draft.nodes, **draft.options)

    def _on_discard(self, _: Gesture) -> None:
        self._draft = _Draft(self._draft.nodes)

    def _on_confirm(self, gesture: Gesture) -> None:
        values = gesture.values
        with self._confirming:  # Of two clicks on one plan, the second finds it gone.
            draft = self._draft
            if draft.plan is None or draft.plan.id != gesture.argument:
                return
            ticked = [k.partition(":")[2] for k, on in values.items() if on is True and ":" in k]
            confirmed = draft.plan.confirmed(str(values.get("reason", "")), ticked)
            try:
                if not str(values.get("reason", "")).strip():
                    raise ActionRefused("Give a reason. It goes in the journal.")
                if str(values.get("typed", "")).strip() != phrase(draft.nodes):
                    raise ActionRefused(f"Type {phrase(draft.nodes)} to confirm.")
                refuse(f"{draft.kind} {phrase(draft.nodes)}", confirmed.blockers)
            except ActionRefused as error:
                draft.refusal = str(error)
                return
            self._draft = _Draft(draft.nodes)
        self._wake()
        self._working("Checking again, and taking the lock")
        self._see_through(confirmed.start(self._wake))


class ClaimActions(ActionPanel):
    """Acts on the selected claim's node or, if it has none, on the claim."""

    _how_to_select = "Select a claim."
    _claims: Sequence[str] = ()

    def _target_rows(self, rows: pd.DataFrame) -> None:
        alone = rows["node"].map(cell_text) == ""
        self._claims = sorted(rows.loc[alone, "claim"])
        if self._claims:
            self.target(self._claims)
        else:
            super()._target_rows(rows)

    def _offered(self) -> list[ActionSpec]:
        specs = self._catalog.specs.values()
        return [spec for spec in specs if spec.subject.is_node != bool(self._claims)]


def _options(spec: ActionSpec, draft: _Draft) -> Child:
    options, routes = draft.options, ("automatic", *(route.name for route in spec.routes))
    reserve, hint = (
        "Reserve room elsewhere before evicting",
        'UUIDs or PCI ids, or "all"; then Enter',
    )
    controls = [
        choice("Route", "route", routes, options.get("route", "automatic"), "options")
        if len(spec.routes) > 1
        else None,
        checkbox(reserve, "reserve", checked="reserve" in options, action="options")
        if spec.offers_reserve
        else None,
        field("GPUs", "gpus", options.get("gpus", ""), action="options", hint=hint)
        if spec.choose_gpus
        else None,
    ]
    return h(".row", *controls, data_key=f"options {draft.serial}") if any(controls) else None
