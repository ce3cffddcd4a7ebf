"""One runner drives every kind of action, from its first step or from where another stopped."""

import contextlib

from msgspec.structs import replace

from opskit.errors import ActionFailed, OpskitError
from opskit.model.journal import Journal, State
from opskit.model.kinds import EVENTS
from opskit.remediation.engine.context import Context, Stop, Task, with_condition, with_step
from opskit.remediation.engine.owned import Lost, may_pass, through_outage
from opskit.remediation.recipes import HARDWARE, recipe
from opskit.remediation.routes.job import RESTORE_SERVICES
from opskit.remediation.steps.locking import UNLOCK
from opskit.support.text import utcnow

_DONE = {"cordon": "Cordoned.", "uncordon": "Uncordoned.", "drain": "Drained."}


def drive(context: Context) -> Journal:
    """Run to the end. If the end cannot be reached, leave the action open and raise."""
    owned, journal = context.owned, context.journal
    tasks = [
        task
        for task in recipe(journal.kind, journal.options, protect=True)
        if journal.step(task.name)
    ]
    try:
        with owned.beating(context.lock.renew):
            if len(tasks) != len(journal.steps):
                raise ActionFailed("It has steps that this opskit does not know. Upgrade opskit.")
            if context.journal.outcome is None:
                _work(context, [task for task in tasks if not task.cleanup])
            for task in tasks:
                if task.cleanup:
                    _clean_up(context, task)
            _finish(context)
    except Lost:
        raise
    except Exception as error:
        detail = str(error) if isinstance(error, OpskitError) else f"Unexpected {error!r}."
        if context.journal.step(context.step):
            owned.record = with_step(context.journal, context.step, note=f"Interrupted. {detail}")
        owned.let_go()
        raise ActionFailed(
            f"{journal.id} stopped at step {context.step!r} and is still open, so "
            f"{journal.node.name} stays locked. {detail} Then run `opskit resume {journal.id}`."
        ) from error
    return context.journal


def _work(context: Context, tasks: list[Task]) -> None:
    journal = context.journal
    try:
        for task in tasks:
            if not context.journal.done(task.name):
                context.step = task.name
                context.check_cancelled()
                _perform(context, task)
    except Stop as error:
        stop = error
    except OpskitError as error:
        if isinstance(error, Lost) or may_pass(error):
            raise
        stop = Stop(State.FAILED, str(error))
    else:
        proof = context.journal.step("verify")
        proof = proof or (context.journal.step("move") if journal.kind == "migrate" else None)
        message = f"Verified. {proof.note}." if proof else _DONE[journal.kind]
        keep = journal.kind not in HARDWARE
        return context.owned.update(outcome=State.SUCCEEDED, message=message, keep_cordon=keep)
    context.owned.update(
        lambda j: with_step(j, context.step, failed=True, finished=utcnow(), note=str(stop)),
        outcome=stop.state,
        message=str(stop),
        keep_cordon=stop.keep_cordon,
    )
    return None


def _clean_up(context: Context, task: Task) -> None:
    """A step that the server will always refuse must not keep the node locked for ever."""
    try:
        _perform(context, task)
    except OpskitError as error:
        if isinstance(error, Lost) or may_pass(error) or task is UNLOCK:
            raise
        journal, note = context.journal, str(error)
        context.owned.update(
            lambda j: with_step(j, task.name, failed=True, finished=utcnow(), note=note),
            outcome=State.FAILED if journal.outcome is State.SUCCEEDED else journal.outcome,
            message=f"{journal.message} Left for you to do: {task.title.lower()}. {note}",
            keep_cordon=journal.keep_cordon or task is RESTORE_SERVICES,
        )


def _perform(context: Context, task: Task) -> None:
    step = context.journal.step(task.name)
    if step is None or step.finished:
        return
    context.step = task.name
    if not step.started:
        context.owned.update(lambda journal: with_step(journal, task.name, started=utcnow()))
    note = through_outage(context.timeouts, lambda: task.run(context))
    # Stored with the next write, which follows at once. If that is lost, the step is repeated.
    context.owned.amend(
        steps=with_step(context.journal, task.name, finished=utcnow(), note=note).steps
    )
    if task.name == "lock":
        _announce(context, "Started", context.options.reason)


def _finish(context: Context) -> None:
    node = through_outage(context.timeouts, context.node)
    left = f" {node.name} is cordoned." if node and node.cordoned else ""
    outcome = context.journal.outcome or State.FAILED

    def close(journal: Journal) -> Journal:
        # A watcher that reads only conditions must not see "in progress" for ever.
        for condition in journal.conditions:
            if condition.reason == "Initializing":
                journal = with_condition(journal, condition.type, "False", outcome.title())
        message = journal.message + ("" if journal.message == _DONE["cordon"] else left)
        return replace(journal, state=outcome, message=message, completion_time=utcnow())

    context.owned.update(close)
    _announce(context, outcome.title(), context.journal.message)


def _announce(context: Context, what: str, detail: str) -> None:
    """A Node Event, for `kubectl describe`. The journal is the record; this is a courtesy."""
    journal, now = context.journal, f"{utcnow():%Y-%m-%dT%H:%M:%SZ}"
    body = {
        "metadata": {"name": f"{journal.id}.{what.lower()}", "namespace": "default"},
        # kubectl looks node events up by this UID, where the kubelet puts the name.
        "involvedObject": {"kind": "Node", "name": journal.node.name, "uid": journal.node.name},
        "type": "Normal" if what in ("Started", "Succeeded") else "Warning",
        "reason": f"Opskit{journal.kind.title().replace('-', '')}{what}",
        "message": f"{journal.user}: {detail}"[:1000],
        "source": {"component": "opskit"},
        "firstTimestamp": now,
        "lastTimestamp": now,
    }
    if journal.open:
        context.owned.fence()
    with contextlib.suppress(OpskitError):
        context.api.create(EVENTS, body)
