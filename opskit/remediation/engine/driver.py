"""One loop drives every kind of action, from its first step or from where another stopped."""

import contextlib
import logging
from collections.abc import Sequence

from opskit.errors import ActionFailed, ActionRefused, ApiError, InvalidInput, OpskitError
from opskit.model.journal import Journal, Progress, State, StepRecord
from opskit.remediation.engine import final_message
from opskit.remediation.engine.admission import RELEASE_LOCK, TAKE_LOCK
from opskit.remediation.engine.detached import expiry
from opskit.remediation.engine.gates import gates_of
from opskit.remediation.engine.late_writes import after_losing
from opskit.remediation.engine.lock import NodeLock
from opskit.remediation.engine.notices import News, tell
from opskit.remediation.engine.outages import is_outage, patiently
from opskit.remediation.engine.owned import HandedOver, Lost
from opskit.remediation.engine.run import Run, with_step
from opskit.remediation.engine.spec import LOCK, Done, Step, Stop, Wait, clean_up_after
from opskit.support.text import duration_text

_TOUCH = "opskit.dev/taken-over"
_log = logging.getLogger("opskit.actions")


def carry(run: Run) -> Journal:
    """Run to the end. If the end cannot be reached, leave the action open and raise."""
    work = [TAKE_LOCK, *run.spec.steps_by(run.route)]
    # Its own client, so that a renewal does not count as a step's write.
    renewing = NodeLock(run.cluster.api.fenced(run.owned.fence, lambda: None), run.owned)
    try:
        with run.owned.beating(renewing.renew):
            if run.journal.takeovers and _record(run, TAKE_LOCK).started:
                patiently(run.cluster, lambda: _outdate_pending_writes(run))
            if run.journal.outcome is None:
                _begin_or_go_on(run, _in_journal(run, work))
            # Without the lock, the node is not ours to tidy.
            undoing = clean_up_after(work if run.journal.done(LOCK) else [TAKE_LOCK])
            for step in _in_journal(run, undoing):
                _clean_up(run, step)
            final_message.close(run)
    except HandedOver:
        raise
    except Lost as lost:
        raise after_losing(run, lost) from None
    except Exception as error:
        raise _interrupted(run, error) from error
    return run.journal


def every_step(work: Sequence[Step]) -> list[Step]:
    """With the lock around them, and their clean-up after them."""
    locked = [TAKE_LOCK, *work]
    return [*locked, *clean_up_after(locked)]


def _in_journal(run: Run, steps: list[Step]) -> list[Step]:
    """The plan chose the steps and their order, perhaps in another release."""
    known = {step.name: step for step in steps}
    return [known[each.name] for each in run.journal.steps if each.name in known]


def _outdate_pending_writes(run: Run) -> None:
    """The last runner may be frozen just short of a guarded write. Change the versions it holds."""
    run.lock.renew()
    if not run.spec.subject.is_node:
        return
    try:
        run.edit_node(lambda _: {"metadata": {"annotations": {_TOUCH: run.journal.runner}}})
        run.edit_node(lambda _: {"metadata": {"annotations": {_TOUCH: None}}})
    except ApiError as error:
        if is_outage(error):  # A refusal, as in a change freeze, must not stop an abort.
            raise


def _begin_or_go_on(run: Run, steps: list[Step]) -> None:
    if not run.is_told_to_stop:
        if expired := expiry(run.journal, run.now()):
            return run.owned.amend(outcome=State.REFUSED, message=expired)
        _work(run, patiently(run.cluster, lambda: gates_of(run)))
    if run.journal.outcome is None and not run.is_told_to_stop:
        final_message.announce(run, "Started", run.options.reason)
        if not any(_record(run, step).started for step in steps if step is not TAKE_LOCK):
            tell(run.cluster, News.STARTED, run.journal)
    if run.journal.outcome is None:
        _work(run, steps)
    if run.journal.outcome is None:
        message = final_message.success(run)
        keep_cordon = not run.spec.repair
        run.owned.amend(outcome=State.SUCCEEDED, message=message, keep_cordon=keep_cordon)
    return None


def _work(run: Run, steps: list[Step]) -> None:
    """Until one of them decides the outcome."""
    for step in steps:
        try:
            perform(run, step)
        except Stop as stop:
            return _decide(run, step, stop)
        except ActionRefused as error:
            return _decide(run, step, Stop(str(error), State.REFUSED))
        except OpskitError as error:
            if isinstance(error, Lost) or is_outage(error):
                raise
            return _decide(run, step, Stop(str(error)))
    return None


def _decide(run: Run, step: Step, stop: Stop) -> None:
    """The outcome is stored as clean-up begins, so that whoever resumes only cleans up."""
    # A request that is on its way must not find the node back in service.
    in_flight = run.signal_may_land and stop.state is not State.FAILED
    run.amend_details(half_done=run.is_half_done)
    _note(run, "step stopped it", step=step.name, state=stop.state, why=str(stop))
    run.owned.amend(
        lambda j: with_step(j, step.name, failed=True, finished=run.now(), note=str(stop)),
        outcome=stop.state,
        message=str(stop),
        keep_cordon=stop.keep_cordon or in_flight,
    )


def _clean_up(run: Run, step: Step) -> None:
    """A step that will never work must not keep the node locked for ever."""
    try:
        perform(run, step)
    except Exception as error:
        if isinstance(error, Lost) or is_outage(error) or step is RELEASE_LOCK:
            raise
        note = final_message.describe(error)
        outcome = run.journal.outcome
        run.remark(f"Left for you to do: {step.title.lower()}. {note}")
        run.owned.amend(
            lambda j: with_step(j, step.name, failed=True, finished=run.now(), note=note),
            outcome=State.FAILED if outcome is State.SUCCEEDED else outcome,
            keep_cordon=run.journal.keep_cordon or not step.harmless_to_skip,
        )


def perform(run: Run, step: Step) -> None:
    """Call the step until it is done. Raises `Stop` if it is cancelled or runs out of time."""
    record = _record(run, step)
    if record.finished:
        return
    resumed = record.started is not None
    writes = run.writes
    if not resumed:
        run.check_cancelled()
        _store(run, step, started=run.now())
    answer = patiently(run.cluster, lambda: _look(run, step))
    # What a resumer has only just set going, such as an eviction, needs its time.
    afresh = resumed and run.writes > writes
    while isinstance(answer, Wait):
        answer = _wait(run, step, answer, afresh)
        afresh = False
    # Stored with the next write, which follows at once. If that is lost, the step is repeated.
    note = answer.note
    run.owned.amend(lambda j: with_step(j, step.name, finished=run.now(), note=note))
    _note(run, "step done", step=step.name)


def _note(run: Run, message: str, **facts: str) -> None:
    _log.info(message, extra={"facts": {"id": run.journal.id, "node": run.target.name, **facts}})


def _look(run: Run, step: Step) -> Done | Wait:
    if run.is_leaving:  # Between two looks nothing is half done, least of all a signal.
        run.owned.let_go()
        raise HandedOver(run.journal.id)
    run.owned.fence()
    run.check_cancelled()
    answer = step.do(run)
    if not isinstance(answer, Done | Wait):
        raise InvalidInput(f"The step {step.name!r} returned {answer!r}. Return Done or Wait.")
    return answer


def _wait(run: Run, step: Step, wait: Wait, afresh: bool) -> Done | Wait:
    progress = run.journal.details.progress
    last = progress.get(step.name) or Progress(_record(run, step).started or run.now())
    if afresh or wait.progress > last.count:
        last = Progress(run.now(), max(wait.progress, last.count))
        run.amend_details(progress=progress | {step.name: last})
    left = wait.timeout - (run.now() - last.since).total_seconds()
    if left <= 0:
        if wait.expired is None:
            raise Stop(
                f"{step.title}: gave up after {duration_text(wait.timeout)}. "
                f"{wait.why.rstrip('.')}."
            )
        if isinstance(wait.expired, Stop):
            raise wait.expired
        return patiently(run.cluster, wait.expired)
    if _record(run, step).note != wait.why:
        _store(run, step, note=wait.why)
        _note(run, "waiting", step=step.name, why=wait.why)
    wake = run.cancelled if run.journal.outcome is None else None
    run.clock.sleep(min(left, run.timeouts.poll), wake)
    return patiently(run.cluster, lambda: _look(run, step))


def _record(run: Run, step: Step) -> StepRecord:
    return next(each for each in run.journal.steps if each.name == step.name)


def _store(run: Run, step: Step, **fields: object) -> None:
    patiently(run.cluster, lambda: run.owned.update(lambda j: with_step(j, step.name, **fields)))


def _interrupted(run: Run, error: Exception) -> ActionFailed:
    journal = run.journal
    detail = final_message.describe(error)
    step = next((each.name for each in journal.steps if not each.finished), "the end")
    run.owned.amend(lambda j: with_step(j, step, note=f"Interrupted. {detail}"))
    with contextlib.suppress(OpskitError):  # Then whoever resumes waits out the heartbeat.
        run.owned.let_go()
    if not (journal.details.detached or journal.rollout):  # Those are told of as a whole.
        tell(run.cluster, News.STALLED, journal, "Its runner was interrupted.")
    return ActionFailed(
        final_message.sentences(
            (
                f"{journal.id} stopped at {step!r} and is still open, so {journal.node.name} "
                f"stays locked. {detail}",
                final_message.so_far(run),
                f"Run `opskit resume {journal.id}` to go on, or `opskit abort {journal.id}`.",
            )
        )
    )
