"""What was last tried on a node."""

from collections.abc import Iterator

from opskit.detection.findings import faults_of
from opskit.model.journal import BurnIn, Journal, State, Tested
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft
from opskit.support.text import count, stamp


def the_last_repair(draft: Draft) -> Iterator[Note]:
    repairs = [journal for journal in draft.history if journal.signal and not journal.open]
    for last in repairs[-1:]:
        when = stamp(last.start_time)
        yield Note(f"The last {last.kind}, at {when}: {last.state}. {last.message}")


def an_unproved_repair(draft: Draft) -> Iterator[Note]:
    """A signal went out, and its action ended before it had seen the machine come back well."""
    signalled = [each for each in draft.history if each.signal and each.signal.may_land]
    for last in signalled[-1:]:
        was_verified = last.state is State.SUCCEEDED or last.details.burn_in
        if not (last.open or was_verified):
            yield Note(
                f"Its {last.kind} of {stamp(last.start_time)} was requested and never verified "
                f"({last.state}). {_how_it_stands(draft, last)}"
            )


def a_burn_in_not_passed(draft: Draft) -> Iterator[Blocker | Note]:
    """For a plan that gives the node back to work without a test of its own."""
    name = draft.node.name
    unpassed: list[tuple[str, BurnIn]] = []
    for journal in draft.history:
        test = journal.details.burn_in
        was_overridden = Code.FAILED_BURN_IN in journal.options.overrides
        if journal.state is State.SUCCEEDED and (test or was_overridden):
            unpassed.clear()
        elif test and test.result not in (None, Tested.PASSED):
            unpassed.append((journal.id, test))
    # One that could not run does not take back what an earlier one found.
    with_a_result = [each for each in unpassed if each[1].result is not Tested.NOT_RUN]
    for id, test in (with_a_result or unpassed)[-1:]:
        when = stamp(test.finished)
        said = f"{name} has passed no burn-in since {test} {test.result}, at {when}."
        if with_a_result and draft.node.cordoned:
            again = f"Run `opskit act burn-in {name}`, or give its repair a burn-in."
            yield Blocker(Code.FAILED_BURN_IN, f"{said} {again}", id)
        else:
            yield Note(said)


def _how_it_stands(draft: Draft, last: Journal) -> str:
    node = draft.node
    if node.boot_id == last.node.boot_id:
        return "It has not booted since. Check the node before it takes work."
    if not node.ready or node.gpus < last.node.gpus or faults_of(draft.cluster.config, node):
        return "It has booted since, and is not yet well. Check the node before it takes work."
    return f"It has booted since, and is Ready with {count(node.gpus, 'GPU')} and no fault."
