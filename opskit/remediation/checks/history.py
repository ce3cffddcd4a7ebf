"""What was last tried on a node."""

from collections.abc import Iterator

from opskit.remediation.engine.blocker import Note
from opskit.remediation.engine.draft import Draft
from opskit.support.text import stamp


def the_last_repair(draft: Draft) -> Iterator[Note]:
    repairs = [journal for journal in draft.history if journal.signal and not journal.open]
    for last in repairs[-1:]:
        when = stamp(last.start_time)
        yield Note(f"The last {last.kind}, at {when}: {last.state}. {last.message}")
