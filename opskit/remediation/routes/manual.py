"""A person does the hardware step."""

from opskit.model.journal import SignalOutcome, State
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Route, Step
from opskit.remediation.steps.signal import SIGNAL, intend


def _hand_over(run: Run) -> Done:
    if run.journal.signal is None:
        intend(run, SignalOutcome.MANUAL)
    run.set_condition("ManualMode", "True", "OutsideActorRequired")
    return Done(f"Drained and locked. Now {run.journal.kind} {run.target.name} yourself")


def _may_be_under_way(run: Run) -> str:
    if run.journal.signal is None or run.journal.outcome is State.FAILED:
        return ""
    return (
        f"It had been handed over: tell whoever was to {run.journal.kind} it to stop. If they have "
        "begun, it must be cordoned until it has been checked."
    )


ROUTE = Route(
    "manual",
    "you do the hardware step, while opskit holds the lock and verifies it",
    (Step(SIGNAL, "Hand over to you", _hand_over, aftermath=_may_be_under_way),),
    by_hand=True,
)
