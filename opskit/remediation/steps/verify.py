"""Waiting for proof, from the Node itself, that the hardware step took place."""

from opskit.model.journal import SignalOutcome
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Stop, Wait
from opskit.remediation.steps.cordon import still_cordoned
from opskit.remediation.steps.health import unchanged_and_healthy
from opskit.remediation.steps.signal import UNKNOWN, signal_of
from opskit.support.text import duration_text

VERIFY = "verify"


def has_a_new_boot(run: Run) -> bool:
    """As the node was last seen."""
    return run.last_seen is not None and run.last_seen.boot_id not in ("", run.target.boot_id)


def stop_if_back_in_service(run: Run) -> None:
    """While the hardware step is still to come: new work must not land in its way."""
    if run.last_seen and run.last_seen.ready and not has_a_new_boot(run):
        still_cordoned(run, run.last_seen)


def not_yet(run: Run, condition: str, why: str, seconds: float, *, happened: bool = False) -> Wait:
    """A person is given `timeouts.manual` in place of `seconds`."""
    kind = run.journal.kind
    status = f"Waiting: {why}"
    if run.route.by_hand:
        stop_if_back_in_service(run)
        seconds = run.timeouts.manual
        if not happened:
            status = f"Waiting for you to {kind} {run.target.name}: {why}"

    def give_up() -> Done:
        run.set_condition(condition, "False", "Timeout", why)
        message = f"The {kind} is not confirmed after {duration_text(seconds)}: {why}."
        if happened:
            raise Stop(f"{message} It did happen. It needs a stronger repair, or inspection.")
        if signal_of(run).outcome is not SignalOutcome.UNKNOWN:
            raise Stop(f"{message} It may still happen. Check the machine's console first.")
        # After this long with no effect, it most likely never arrived.
        advice = "If it did arrive, it may still happen. Check the provider's log, then plan again."
        raise Stop(f"{message} {UNKNOWN}. {advice}", keep_cordon=not unchanged_and_healthy(run))

    return Wait(status, seconds, expired=give_up)


def proved(run: Run, condition: str, proof: str) -> Done:
    run.set_condition(condition, "True", "Succeeded", proof)
    return Done(proof)
