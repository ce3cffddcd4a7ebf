"""A runner that froze wakes to find its action taken over. Its last write may have landed late."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from opskit.errors import OpskitError
from opskit.model.journal import Journal
from opskit.model.journal_encoding import readable_journal
from opskit.model.kinds import JOURNALS
from opskit.remediation.engine import final_message
from opskit.remediation.engine.lock import free_after
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.owned import Lost
from opskit.remediation.engine.records import is_finished
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import UNLOCK

_ROUNDING = timedelta(seconds=1)


def after_losing(run: Run, lost: Lost) -> Lost:
    """Remove what nobody else will, and return the error to raise."""
    said = [str(lost)]

    def tidy() -> None:
        stored = run.cluster.api.get(JOURNALS, run.journal.id, run.namespace)
        if stored is None:
            return
        if journal := readable_journal(stored):
            said.extend(_delete_the_late(run, journal))
        if is_finished(stored) or (journal and _is_unlocking(journal)):
            free_after(run.cluster.api, stored)

    with contextlib.suppress(OpskitError):
        patiently(run.cluster, tidy)
    if lost.abandoned:
        undo = f"`opskit act uncordon {run.target.name}` restores what it switched off."
        said += final_message.so_far(run), undo
    return Lost(final_message.sentences(said), lost.abandoned)


def _is_unlocking(journal: Journal) -> bool:
    """Its new runner may have looked for the Lease already, and will not look again."""
    step = journal.step(UNLOCK)
    return bool(step and step.started)


def _delete_the_late(run: Run, journal: Journal) -> Iterator[str]:
    """What was there when the outcome was decided, clean-up has seen, and may have kept."""
    work = (journal.step(step.name) for step in run.spec.steps_by(run.route))
    decided = max((step.finished for step in work if step and step.finished), default=None)
    if not (journal.outcome and decided):
        return
    for name, kind in run.created.items():
        found = run.cluster.api.get(kind, name, run.namespace)
        created = found.metadata.creation_timestamp if found else None
        if found and created and created + _ROUNDING > decided:
            run.cluster.api.delete(kind, found)
            yield f"{kind.name}/{name} landed after that, and is now deleted. It may have begun."
