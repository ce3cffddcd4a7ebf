"""Cordon a node, and at the end lift that cordon and no other."""

from collections.abc import Iterator

from opskit.discovery.labels import frameworks
from opskit.model.decoding import Json
from opskit.model.journal import SignalOutcome, State
from opskit.model.node import Node
from opskit.remediation.checks import karpenter
from opskit.remediation.checks.actors import janitor_requests
from opskit.remediation.checks.history import a_burn_in_not_passed
from opskit.remediation.engine.blocker import Blocker, Note
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Step, Stop
from opskit.remediation.steps.cordon_marks import (
    MARK,
    Mark,
    cordon_patch,
    cordoned_by,
    marks_of,
    mentions,
    quarantined,
)
from opskit.remediation.steps.health import unchanged_and_healthy
from opskit.support.text import name_list


def _check(draft: Draft) -> Iterator[Blocker | Note]:
    node = draft.node
    marks = marks_of(draft.node)
    if not node.cordoned:
        yield from _about_certification(draft)
    else:
        ours = all(m.until_repaired and m.user == draft.user for m in marks)
        lifted = draft.spec.repair and marks and ours and not quarantined(node)
        then = "Success lifts that cordon" if lifted else "It stays so"
        if not draft.spec.repair and any(
            m.user == draft.user and not m.until_repaired for m in marks
        ):
            then = "It stays so, with this reason in place of your last"
        yield Note(f"{node.name} is already cordoned, by {cordoned_by(node)}. {then}.")
    if draft.spec.repair:
        if not (draft.spec.removes_node or draft.options.policy.burn_in):
            yield from a_burn_in_not_passed(draft)
        return
    if marks or not node.cordoned:
        remover = "Karpenter's consolidation" if karpenter.manages(node) else "scale-down"
        yield Note(f"It stays cordoned, and safe from {remover}, until you uncordon it.")
    elif draft.spec.evicts:
        yield Note("That cordon is not opskit's, so an autoscaler may remove the empty node.")


def _about_certification(draft: Draft) -> Iterator[Note]:
    known = frameworks(draft.config.jobs)
    found = ((fate.pod, known.labels_of(fate.pod)) for fate in draft.fates if not fate.pod.finished)
    jobs = {f"{pod.namespace}/{its.job}" for pod, its in found if its and its.framework == "NVCRE"}
    if jobs:
        yield Note(
            f"NVCRE records a cordon as a hardware failure, which fails {name_list(sorted(jobs))}."
        )


def _cordon(run: Run) -> Done:
    journal = run.journal
    ours = Mark(
        journal.id,
        journal.kind,
        journal.user,
        run.options.reason,
        run.now(),
        run.spec.repair,
        unverified_user=journal.unverified_user,
    )

    def change(node: Node) -> Json | None:
        if mentions(node, journal.id):
            still_cordoned(run, node)
            return None
        marks = marks_of(node)
        return cordon_patch([*marks, ours]) if marks or not node.cordoned else None

    run.planned_node()
    run.edit_node(change)
    node = run.planned_node()
    return Done("" if mentions(node, journal.id) else f"Already cordoned by {cordoned_by(node)}")


def still_cordoned(run: Run, node: Node) -> None:
    if not node.cordoned:
        message = f"Someone uncordoned {node.name} in mid-action. Ask them, then plan again."
        raise Stop(message, State.CANCELLED)


def _restore(run: Run) -> Done:
    journal = run.journal
    name = run.target.name
    if not any(step.started for step in journal.steps if step.name == CORDON.name):
        return Done("Nothing to undo")
    queued = (each for each in janitor_requests(run.api, name, journal.id))
    rival = run.lock.rival() or next((each for each in queued if isinstance(each, Blocker)), None)
    keep = bool(rival) or (journal.keep_cordon and not _failed_harmlessly(run))
    keep = keep or _is_in_someones_hands(run)

    def change(node: Node) -> Json | None:
        marks = marks_of(node)
        if not marks:  # Our mark may have outlived our cordon.
            return (
                {"metadata": {"annotations": {MARK: None}}} if mentions(node, journal.id) else None
            )
        left = _marks_left(run, marks, keep or quarantined(node))
        return cordon_patch(left) if left != marks else None

    run.edit_node(change)
    node = run.node_if_any()
    if node is None:
        return Done("The Node is gone")
    if not node.cordoned:
        return Done("Schedulable")
    if quarantined(node) and mentions(node, journal.id):
        run.remark(
            "NVSentinel has quarantined it too, and leaves a cordon that it found. Once the "
            f"quarantine has ended, run `opskit act uncordon {name}`."
        )
    return Done(f"Stays cordoned, by {cordoned_by(node)}{f'. {rival.message}' if rival else ''}")


def _is_in_someones_hands(run: Run) -> bool:
    """It was handed to a person, and their work may have begun."""
    signal = run.journal.signal
    succeeded = run.journal.outcome is State.SUCCEEDED
    by_hand = signal is not None and signal.outcome is SignalOutcome.MANUAL
    return by_hand and not succeeded and not unchanged_and_healthy(run)


def _failed_harmlessly(run: Run) -> bool:
    """No signal can have landed, and the node is as good as it was."""
    journal = run.journal
    if journal.outcome is not State.FAILED or not run.spec.harmless_until_signal:
        return False
    sent = journal.signal is not None and journal.signal.outcome is not SignalOutcome.REFUSED
    left_undone = sum(step.failed for step in journal.steps) > 1  # The others are clean-up.
    return not (sent or left_undone) and unchanged_and_healthy(run)


def _marks_left(run: Run, marks: list[Mark], keep_ours: bool) -> list[Mark]:
    journal = run.journal
    ours = [mark for mark in marks if mark.action == journal.id]
    others = [mark for mark in marks if mark.action != journal.id]
    # Ours takes the place of this user's earlier ones of the same sort.
    sort = ours[0].until_repaired if ours else run.spec.repair
    unlike = [mark for mark in others if (mark.user, mark.until_repaired) != (journal.user, sort)]
    if keep_ours:
        return [*unlike, *ours] if ours else marks
    if journal.outcome is State.SUCCEEDED:
        return unlike
    # The first release overwrote an earlier mark, whose cordon must outlast this action.
    return others or (ours if journal.node.cordoned else [])


RESTORE_CORDON = Step("restore-cordon", "Lift our cordon, if safe", _restore)
CORDON = Step(
    "cordon",
    "Cordon",
    _cordon,
    check=_check,
    undo=RESTORE_CORDON,
    harmless=True,
    lasts=True,
    invariant=still_cordoned,
)
"""The step that cordons the node, and notes who did and why. A repair's success lifts it."""
