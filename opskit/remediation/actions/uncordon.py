"""Uncordon: lift your own cordon. Anyone else's is lifted only by an override."""

from collections.abc import Iterator

from opskit.detection.findings import faults_of
from opskit.model.decoding import Json
from opskit.model.journal import State
from opskit.model.node import Node
from opskit.remediation.checks.history import a_burn_in_not_passed, an_unproved_repair
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import ActionSpec, Done, Step, Stop
from opskit.remediation.steps.cordon_marks import (
    MARK,
    Mark,
    cordon_patch,
    cordoned_by,
    describe,
    marks_of,
    quarantined,
    tool_of,
)
from opskit.remediation.steps.protect import UNPROTECT
from opskit.remediation.steps.services import RESUME_SERVICES


def _others(node: Node, user: str) -> list[Mark]:
    return [mark for mark in marks_of(node) if mark.user != user or user == "unknown"]


def _foreign(node: Node, user: str) -> list[Blocker]:
    """One for each of the others who want it cordoned."""
    owners = {mark.user: describe(mark) for mark in _others(node, user)}
    if node.cordoned and quarantined(node):
        owners["NVSentinel"] = "NVSentinel"
    elif node.cordoned and not marks_of(node):
        owners[tool_of(node)] = cordoned_by(node)
    return [
        Blocker(
            Code.FOREIGN_CORDON,
            f"{node.name} was cordoned by {described}. Ask them first.",
            f"{node.name} {who}",
        )
        for who, described in owners.items()
    ]


def _about_a_shared_identity(draft: Draft) -> Iterator[Note]:
    on_the_hub = caller(draft.cluster).unverified_user
    for mark in marks_of(draft.node):
        if mark.user == draft.user and mark.unverified_user not in ("", on_the_hub):
            yield Note(
                f"This lifts the cordon of {describe(mark)}. It counts as yours, since you share "
                "that identity. Ask them first."
            )


def _check(draft: Draft) -> Iterator[Blocker | Note]:
    node = draft.node
    user = draft.user
    others = _others(node, user)
    yield from _about_a_shared_identity(draft)
    shared = 0 < len(others) < len(marks_of(node))
    if shared and Code.FOREIGN_CORDON not in draft.options.overrides:
        who = ", and by ".join(map(describe, others))
        yield Note(f"This lifts only your own cordon. {node.name} stays cordoned, by {who}.")
        return
    yield from _foreign(node, user)
    if not node.cordoned:
        yield Note(f"{node.name} is not cordoned.")
    elif quarantined(node):
        yield Note("Uncordoning cancels NVSentinel's repair of this node.")
    for found in faults_of(draft.config, node):
        yield Note(f"New work may land on a node that is still faulty: {found.message}.")


def _uncordon(run: Run) -> Done:
    def change(node: Node) -> Json | None:
        if not run.consent.not_waived(_foreign(node, run.journal.user)):
            return cordon_patch([]) if node.cordoned or MARK in node.annotations else None
        if not (others := _others(node, run.journal.user)):
            raise Stop(f"{node.name} is now cordoned by {cordoned_by(node)}.", State.REFUSED)
        return cordon_patch(others) if others != marks_of(node) else None

    run.planned_node()
    run.edit_node(change)
    node = run.planned_node()
    if node.cordoned:
        return Done(f"Your cordon is lifted. Another stays, by {cordoned_by(node)}")
    return Done("Uncordoned")


_UNCORDON = Step("uncordon", "Uncordon", _uncordon, check=_check, undo=UNPROTECT, proves=True)

SPEC = ActionSpec(
    "uncordon",
    "Uncordon",
    (RESUME_SERVICES, _UNCORDON),
    checks=(an_unproved_repair, a_burn_in_not_passed),
    summary="",
    budgeted=False,
    usual_seconds=2,
)
