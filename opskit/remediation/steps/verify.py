"""Waiting for proof, from the Node itself, that the hardware step took place."""

from opskit.model.journal import SignalOutcome
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Stop, Wait
from opskit.remediation.steps.health import unchanged_and_healthy
from opskit.remediation.steps.signal import UNKNOWN, signal_of
from opskit.support.text import span

VERIFY = "verify"


def not_yet(run: Run, condition: str, why: str, seconds: float) -> Wait:
    """A person is given `timeouts.manual` in place of `seconds`."""
    seconds = run.timeouts.manual if run.route.by_hand else seconds

    def give_up() -> Done:
        run.set_condition(condition, "False", "Timeout", why)
        message = f"The {run.journal.kind} is not confirmed after {span(seconds)}: {why}."
        if signal_of(run).outcome is not SignalOutcome.UNKNOWN:
            raise Stop(f"{message} It may still happen. Check the machine's console first.")
        advice = "Check the provider's log, then plan again if it never arrived."
        raise Stop(f"{message} {UNKNOWN}. {advice}", keep_cordon=not unchanged_and_healthy(run))

    return Wait(f"Waiting: {why}", seconds, expired=give_up)


def proved(run: Run, condition: str, proof: str) -> Done:
    run.set_condition(condition, "True", "Succeeded", proof)
    return Done(proof)
