"""What was last tried on a node."""

from collections.abc import Iterator

from opskit.model.journal import State
from opskit.remediation.engine.blocker import Note
from opskit.remediation.engine.draft import Draft
from opskit.support.text import stamp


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
                f"({last.state}). Check the node before it takes work."
            )
