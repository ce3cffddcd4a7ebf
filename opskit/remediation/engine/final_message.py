"""An action's last words: what it did, what it evicted, and what it leaves."""

import contextlib
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from opskit.errors import OpskitError
from opskit.model.base import Condition
from opskit.model.journal import Journal, State
from opskit.model.kinds import EVENTS
from opskit.remediation.engine import evictions
from opskit.remediation.engine.notices import News, tell
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.run import Run, with_condition
from opskit.remediation.engine.spec import Stop
from opskit.support.redaction import redact
from opskit.support.text import count

INITIALIZING = "Initializing"
_NOT_THEIRS = (str(Path(__file__).parents[2]), sysconfig.get_path("stdlib"))


def sentences(parts: Iterable[str]) -> str:
    return " ".join(filter(None, parts))


def describe(error: Exception) -> str:
    """An error that nobody expected may be in a team's own step, so it says where it was."""
    if isinstance(error, OpskitError | Stop):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if not each.filename.startswith(_NOT_THEIRS)] or frames
    where = f"{Path(own[-1].filename).name}, line {own[-1].lineno}"
    return f"Unexpected {type(error).__name__} ({where}): {redact(str(error)).rstrip('.')}."


def success(run: Run) -> str:
    proving = {step.name for step in run.spec.steps_by(run.route) if step.proves}
    proofs = (f"{step.note}." for step in run.journal.steps if step.name in proving and step.note)
    return sentences((run.spec.summary, *proofs))


def _take_stock(run: Run) -> None:
    if run.journal.details.evicting:
        evictions.settle(run, run.api.pods_on(run.target.name))
    run.node_if_any()


def close(run: Run) -> None:
    patiently(run.cluster, lambda: _take_stock(run))
    outcome = run.journal.outcome or State.FAILED
    message = sentences((run.journal.message, *_leftovers(run, outcome is State.SUCCEEDED)))
    announce(run, outcome.title(), message, warning=outcome is not State.SUCCEEDED)

    def closed(journal: Journal) -> Journal:
        # A watcher that reads only conditions must not see "in progress" for ever.
        for each in journal.conditions:
            if each.reason == INITIALIZING:
                ended = Condition(each.type, "False", outcome.title(), "", run.now())
                journal = with_condition(journal, ended)
        return replace(journal, state=outcome, message=message, completion_time=run.now())

    patiently(run.cluster, lambda: run.owned.update(closed))
    tell(run.cluster, News.ENDED, run.journal, _in_brief(run))


def _in_brief(run: Run) -> str:
    """With no text from the cluster."""
    failed = next((step.title for step in run.journal.steps if step.failed), "")
    cordoned = run.last_seen is not None and run.last_seen.cordoned
    return sentences(
        (
            failed and f"It stopped at: {failed}.",
            evictions.in_words(run.journal),
            f"{run.target.name} is cordoned." if cordoned else "",
        )
    )


def so_far(run: Run) -> str:
    """For a runner that stops short of the end, and can read nothing more."""
    journal = run.journal
    parts = _leftovers(run, succeeded=False, unsettled=len(run.journal.details.evicting))
    if journal.signal and journal.signal.may_land:
        request = f" ({journal.signal.request_id})" if journal.signal.request_id else ""
        parts.append(f"The {journal.kind} was requested{request}, and may still happen.")
    return sentences(parts)


def _leftovers(run: Run, succeeded: bool, unsettled: int = 0) -> list[str]:
    """`unsettled` pods were asked to leave, and have not been looked at since."""
    journal = run.journal
    parts = [*journal.details.remarks, evictions.in_words(journal)]
    if not succeeded:
        steps = run.spec.steps_by(run.route)
        parts[:0] = [step.aftermath(run) for step in steps if step.aftermath]
        if unsettled:
            parts.append(f"{count(unsettled, 'more pod')} may have been evicted.")
        elif run.spec.evicts and not journal.evicted:
            parts.append("No pod was evicted.")
    cordoned = run.last_seen is not None and run.last_seen.cordoned
    if cordoned and not (succeeded and run.spec.summary_names_cordon):
        parts.append(f"{run.target.name} is cordoned.")
    elif run.last_seen and run.spec.subject.is_node and not succeeded:
        parts.append(f"{run.target.name} is not cordoned, so it may take new work.")
    return parts


def announce(run: Run, what: str, detail: str, warning: bool = False) -> None:
    """A Node Event, for `kubectl describe`. The journal is the record; this is a courtesy."""
    if not run.spec.subject.is_node:
        return
    journal = run.journal
    now = f"{run.now():%Y-%m-%dT%H:%M:%SZ}"
    body = {
        "metadata": {"name": f"{journal.id}.{what.lower()}", "namespace": "default"},
        # kubectl looks node events up by this UID, where the kubelet puts the name.
        "involvedObject": {"kind": "Node", "name": journal.node.name, "uid": journal.node.name},
        "type": "Warning" if warning else "Normal",
        "reason": f"Opskit{journal.kind.title().replace('-', '')}{what}",
        "message": f"{journal.requester}: {detail}"[:1000],
        "source": {"component": "opskit"},
        "firstTimestamp": now,
        "lastTimestamp": now,
    }
    with contextlib.suppress(OpskitError):  # If the action is lost, the next write says so too.
        run.api.create(EVENTS, body)
