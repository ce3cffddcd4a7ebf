"""Open and past actions, with Resume and Abort."""

import contextlib

from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput
from opskit.model.journal import Rollout, read_stored
from opskit.model.kinds import ROLLOUTS
from opskit.remediation import abort, pause, resume
from opskit.remediation.history import actions_table
from opskit.remediation.recovery import before_binding
from opskit.widgets.elements import Child, button, h, notice
from opskit.widgets.following import Following
from opskit.widgets.grid import Grid
from opskit.widgets.plan_cards import rollout_listing
from opskit.widgets.table import Selecting
from opskit.widgets.view import Gesture

_COLUMNS = ["started", "kind", "node", "state", "user", "reason", "message", "id"]
_EFFECTS = {
    "resume": "It carries on from where it stopped, which may include its hardware step.",
    "abort": "It undoes what it safely can. A signal that was sent cannot be taken back.",
    "pause": "Nodes that have begun will finish, and no more will begin.",
}


class ActionLog(Selecting, Following):
    _ages = True

    def __init__(self, cluster: Cluster) -> None:
        super().__init__("Actions", cluster)
        self._asked: tuple[str, str] | None = None
        self._notes: list[str] = []
        self._grid = Grid(
            "Journal",
            key="id",
            many=False,
            height=7,
            empty="No action is on record.",
            hidden=["id"],
        )
        self._grid.on_select(self._wake)
        self._main = self._view()
        self._open(self._grid, self._main)

    def _draw(self) -> None:
        self._grid.show(actions_table(self._cluster, fresh=False)[_COLUMNS])
        rows = self.selected.fillna({"message": ""}).to_dict("records")
        id_, state = (rows[0]["id"], rows[0]["state"]) if rows else ("", "")
        why_not = {verb: self._why_not(verb, id_, state) for verb in _EFFECTS}
        buttons = (
            button(v.title(), "ask", f"{v} {id_}", why_not=why) for v, why in why_not.items()
        )
        self._main.show(
            h(
                ".row",
                *buttons,
                h("span.muted", why_not["abort"] or why_not["resume"]),
                data_key="verbs",
            ),
            h("p", h("strong", id_), f" {rows[0]['message']}") if rows else None,
            self._question(id_),
            self._nodes_of(id_),
            *self._cards(),
        )

    def _nodes_of(self, id_: str) -> Child:
        """Of a rollout that has no card of its own here."""
        found = self._cluster.require(ROLLOUTS, self._cluster.lock_namespace).all()
        for stored in (each for each in found if each.name == id_ and id_ not in self._runs):
            with contextlib.suppress(InvalidInput):  # Its row says why.
                return rollout_listing(self._cluster, read_stored(Rollout, stored))
        return None

    def _why_not(self, verb: str, id_: str, state: str) -> str:
        if not self._cluster.writable:
            return "This connection is read-only."
        if state == "unreadable":
            return "" if verb == "abort" else "It cannot be read, so it can only be aborted."
        if state not in ("running", "stalled", "submitted", "paused"):
            return "Select an open action."
        if verb == "resume" and state == "running":
            return "Its runner is alive, so there is nothing to resume."
        pausable = id_.startswith("opskit-rollout-") and state == "running"
        return "Only a running rollout can pause." if verb == "pause" and not pausable else ""

    def _question(self, id_: str) -> Child:
        if not self._asked or self._asked[1] != id_:
            return None
        verb = self._asked[0]
        return h(
            ".card",
            notice("warn", f"{verb.title()} {id_} in {self._cluster.context}? {_EFFECTS[verb]}"),
            *(h("p.warn", note) for note in self._notes),
            h(
                ".row",
                button(f"Confirm: {verb}", "confirm", f"{verb} {id_}", style="danger"),
                button("Discard", "ask"),
            ),
            h("pre", f"opskit.remediation.{verb}(cluster, {id_!r})"),
        )

    def _on_ask(self, gesture: Gesture) -> None:
        verb, _, id_ = gesture.argument.partition(" ")
        self._notes = before_binding(self._cluster) if verb == "resume" else []
        self._asked = (verb, id_) if id_ else None

    def _on_confirm(self, gesture: Gesture) -> None:
        verb, _, id_ = gesture.argument.partition(" ")
        with self._drawing:
            asked, self._asked = self._asked, None
        if asked != (verb, id_):
            return
        self._wake()
        self._working("Waiting for its runner, or for its heartbeat to lapse")
        if verb != "resume":
            (abort if verb == "abort" else pause)(self._cluster, id_)
            return
        self._see_through(resume(self._cluster, id_, self._wake))
