"""The janitor's requests, and taking one back so that it cannot run hours later."""

from collections.abc import Callable
from dataclasses import dataclass

from opskit.config import Timeouts
from opskit.errors import ApiError, Conflict
from opskit.kube.transport import is_webhook_down
from opskit.model.base import is_true
from opskit.model.decoding import Json
from opskit.model.journal import Options, SignalOutcome, State
from opskit.model.kinds import Kind
from opskit.model.objects import JobLike
from opskit.remediation.engine.outages import is_outage
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Stop, Wait
from opskit.remediation.steps import signal
from opskit.support.retry import compare_and_swap

Request = JobLike


@dataclass(frozen=True)
class RequestKind:
    kind: Kind[Request]
    spec: Callable[[Options], Json]
    patience: Callable[[Timeouts], float]
    shows_on_the_node: bool = True
    """A reboot or a termination can be proved without the janitor's word. A reset cannot."""

    def read(self, run: Run) -> Request | None:
        return run.api.get(self.kind, run.journal.id)

    def name(self, run: Run) -> str:
        return f"{self.kind.name}/{run.journal.id}"

    def how_to_stop(self, run: Run) -> str:
        return f"`kubectl delete {self.kind.name.lower()} {run.journal.id}`"


def delete(what: RequestKind, run: Run, request: Request, guarded: bool = False) -> None:
    try:
        run.api.delete(what.kind, request, guarded=guarded)
    except Conflict:
        raise
    except ApiError as error:
        if is_outage(error) and not is_webhook_down(error):
            raise
        raise Stop(
            f"{what.name(run)} could not be deleted, and the janitor may still act on it. "
            f"Run {what.how_to_stop(run)} as soon as that works. {error}"
        ) from None


def withdraw(what: RequestKind, run: Run) -> Done | Wait:
    if run.journal.signal is None or run.journal.outcome is State.SUCCEEDED:
        return Done("Nothing to withdraw")
    return compare_and_swap(lambda: _withdraw(what, run), run.clock)


def _withdraw(what: RequestKind, run: Run) -> Done | Wait:
    request = what.read(run)
    if request is None:
        return Done("No request is left")
    if request.terminating:
        return _await_its_clean_up(what, run)
    status = request.status
    if status.completion_time:
        # A reset that it gave up may leave the services off. Only its deletion restores them.
        if what.shows_on_the_node or not _services_off(run):
            return Done("It has ended")
        delete(what, run, request)
        return _await_its_clean_up(what, run)
    if is_true(status.conditions, "SignalSent"):
        run.remark(
            f"The janitor has sent its signal, and goes on with {what.name(run)}, holding the "
            f"lock. {what.how_to_stop(run)} ends that, but does not take the signal back."
        )
        return Done("It has been sent")
    # While we have the Lease, the janitor cannot begin.
    unbegun = not (status.start_time or status.conditions) and run.lock.acquire() is None
    delete(what, run, request, guarded=True)
    if unbegun:
        signal.record(run, SignalOutcome.REFUSED, detail="Withdrawn before the janitor began it.")
        run.remark("The request was withdrawn before the janitor began it.")
        if run.journal.outcome is State.CANCELLED:
            cause = run.journal.message.replace(run.too_late_to_cancel, ".")
            run.owned.amend(keep_cordon=False, message=cause)
        return Done("Withdrawn")
    run.remark(f"{what.name(run)} was begun and is now deleted. It may have been carried out.")
    run.owned.amend(keep_cordon=True)
    return _await_its_clean_up(what, run)


def _services_off(run: Run) -> list[str]:
    node = run.node_if_any()
    labels = node.labels if node else {}
    return [key for key in run.config.gpu_reset.services if labels.get(key) == "false"]


def _await_its_clean_up(what: RequestKind, run: Run) -> Done | Wait:
    if what.read(run) is None:
        return Done("Deleted")

    def give_up() -> Done:
        off = ", ".join(_services_off(run)) or "none"
        raise Stop(
            f"The janitor has not finished with {what.name(run)}. Labels that are off: {off}. "
            f"Set each that should be on with `kubectl label --overwrite node {run.target.name}`."
        )

    why = "Waiting: the janitor is restoring the GPU services"
    return Wait(why, run.timeouts.gpu_services, expired=give_up)
