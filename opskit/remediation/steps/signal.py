"""Ask for the hardware step at most once: write the intent, then send, then write the outcome."""

import itertools
from collections.abc import Callable

from msgspec.structs import replace

from opskit.errors import ActionRefused, Conflict, OpskitError, Unreachable
from opskit.kube.transport import is_webhook_down
from opskit.model.base import Resource
from opskit.model.decoding import Json
from opskit.model.journal import Signal, SignalOutcome, State
from opskit.model.kinds import Kind
from opskit.model.node import Node
from opskit.remediation.checks import guards
from opskit.remediation.checks.actors import other_actors
from opskit.remediation.engine.draft import Check
from opskit.remediation.engine.final_message import describe
from opskit.remediation.engine.outages import is_outage, patiently
from opskit.remediation.engine.owned import Lost
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Step, Stop
from opskit.support.redaction import redact

SIGNAL = "signal"
"""The name of an action's one step that sends."""
UNKNOWN = "The outcome of the request is unknown, and it will not be sent again"
_CONDITIONS = {
    SignalOutcome.ACCEPTED: ("True", "Succeeded"),
    SignalOutcome.REFUSED: ("False", "Failed"),
    SignalOutcome.UNKNOWN: ("Unknown", "OutcomeUnknown"),
}


def signal_step(title: str, send: Callable[[Run], str], *, check: Check | None = None) -> Step:
    """A step for something that must not happen twice, such as a call to a BMC.

    Every guard is checked again, the intent is stored, and then `send` is called at most once,
    whatever crashes. An action can have one such step.

    Args:
        title: What people are shown.
        send: Is given the `Run`, and returns a request id or "". It raises `ActionRefused` if it
            is sure that nothing happened. After any other error, or a crash, the action fails and
            says that the outcome is unknown.
        check: As for `Step`.

    Returns:
        A `Step`, for the `steps` of an `ActionSpec`.
    """

    def once(run: Run) -> Done:
        done = send_once(run, lambda: send(run))
        if signal_of(run).outcome is SignalOutcome.UNKNOWN:
            raise Stop(f"{done.note} Look at the machine before you plan again.")
        return done

    return Step(SIGNAL, title, once, check=check, harmless=True)


def send_once(run: Run, send: Callable[[], str]) -> Done:
    if run.journal.signal is None:
        intend(run)
        try:
            request_id = send()
        except ActionRefused as error:
            record(run, SignalOutcome.REFUSED, detail=str(error))
        except Exception as error:
            record(run, SignalOutcome.UNKNOWN, detail=redact(describe(error)))
        else:
            record(run, SignalOutcome.ACCEPTED, str(request_id or ""))
    return conclude(run)


def create_once(run: Run, kind: Kind[Resource], manifest: Callable[[], Json]) -> Done:
    """For requests that are objects. The name is the action's id, so there can be only one.

    One that is absent was never created, or it ran and was deleted. Only a brief outage leaves
    no time for the second, so only after that is it tried again.
    """
    name = run.journal.id

    def exists() -> bool:
        return run.api.get(kind, name, run.namespace) is not None

    def accept() -> None:
        record(run, SignalOutcome.ACCEPTED, f"{kind.name}/{name}")

    def create() -> None:
        try:
            run.create(kind, body)
        except Lost:
            raise
        except OpskitError as error:
            # A webhook may refuse our own earlier try as a duplicate, before its name is seen.
            if isinstance(error, Conflict) or exists():
                return accept()
            if is_outage(error) and not is_webhook_down(error):
                raise
            return record(run, SignalOutcome.REFUSED, detail=str(error))
        return accept()

    def try_again() -> None:
        if exists():
            return accept()
        check_again(run)
        if _is_long(run, since_the_intent()):
            return record(run, SignalOutcome.UNKNOWN, detail="The API server did not answer.")
        return create()

    if run.journal.signal is None:
        body = manifest()
        intend(run)
        since_the_intent = run.clock.stopwatch()
        tries = itertools.chain([create], itertools.repeat(try_again))
        patiently(run.cluster, lambda: next(tries)())
    elif signal_of(run).outcome is SignalOutcome.UNKNOWN and exists():
        accept()
    return conclude(run)


def _is_long(run: Run, seconds: float) -> bool:
    return seconds > max(run.timeouts.lease, run.timeouts.request)


def check_again(run: Run) -> Node:
    """A drain takes minutes, and a resume may come days later."""
    node = run.before_harm()
    remarks = (
        *guards.off_limits(run.config, run.policy, node),
        *guards.circuit_breaker(run.cluster),
        *other_actors(run.api, node, run.journal.pods, run.journal.id),
    )
    if found := run.consent.not_waived(remarks):
        raise Stop(f"Stopped before the {run.journal.kind}. {found[0].message}", State.BLOCKED)
    return node


def intend(run: Run, outcome: SignalOutcome = SignalOutcome.UNKNOWN) -> None:
    """When this returns, the signal must follow at once."""
    since_the_checks = run.clock.stopwatch()
    node = check_again(run)
    earlier = run.journal.signal
    run.owned.update(signal=Signal(run.now(), node.ready, outcome))
    try:
        run.owned.fence()
        if _is_long(run, since_the_checks()):
            raise Unreachable("This process was paused, so its last checks are too old.")
    except OpskitError:
        run.owned.amend(signal=earlier)
        raise
    if run.is_told_to_stop:  # Those writes are also how an abort is heard.
        run.owned.amend(signal=earlier)
        run.check_cancelled()


def signal_of(run: Run) -> Signal:
    assert run.journal.signal is not None
    return run.journal.signal


def record(run: Run, outcome: SignalOutcome, request_id: str = "", detail: str = "") -> None:
    """Kept here first, so that an outage cannot lose the answer."""
    signal = replace(signal_of(run), outcome=outcome, request_id=request_id, detail=detail)
    run.owned.amend(signal=signal)
    run.set_condition("SignalSent", *_CONDITIONS[outcome], request_id or detail)


def conclude(run: Run) -> Done:
    signal = signal_of(run)
    if signal.outcome is SignalOutcome.REFUSED:
        raise Stop(f"The {run.journal.kind} was refused, so it did not happen. {signal.detail}")
    if signal.outcome is SignalOutcome.ACCEPTED:
        return Done(f"Accepted ({signal.request_id})" if signal.request_id else "Accepted")
    if not signal.detail:
        record(run, SignalOutcome.UNKNOWN, detail="The runner stopped between intent and answer.")
    return Done(f"{UNKNOWN}. {signal_of(run).detail}")
