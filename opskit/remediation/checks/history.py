"""What was last tried on a node."""

from collections.abc import Iterator

from opskit.detection.findings import faults_of
from opskit.model.journal import Journal, State
from opskit.remediation.engine.blocker import Note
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
        if not last.open and last.state is not State.SUCCEEDED:
            yield Note(
                f"Its {last.kind} of {stamp(last.start_time)} was requested and never verified "
                f"({last.state}). {_how_it_stands(draft, last)}"
            )


def _how_it_stands(draft: Draft, last: Journal) -> str:
    node = draft.node
    if node.boot_id == last.node.boot_id:
        return "It has not booted since. Check the node before it takes work."
    if not node.ready or node.gpus < last.node.gpus or faults_of(draft.cluster.config, node):
        return "It has booted since, and is not yet well. Check the node before it takes work."
    return f"It has booted since, and is Ready with {count(node.gpus, 'GPU')} and no fault."
