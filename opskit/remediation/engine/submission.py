"""Submitting an action: its journal is written and its node locked, and no step has acted yet."""

import contextlib

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionFailed, ActionRefused, OpskitError
from opskit.model.journal import Journal, S
from opskit.remediation.engine.admission import TAKE_LOCK
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.driver import perform
from opskit.remediation.engine.late_writes import after_losing
from opskit.remediation.engine.outages import is_outage, patiently
from opskit.remediation.engine.owned import HandedOver, Lost, Owned
from opskit.remediation.engine.run import Parent, Recipe, Run
from opskit.remediation.engine.spec import RECHECK, Stop


def store(cluster: LiveCluster, record: S) -> Owned[S]:
    try:
        return Owned.create(cluster, record)
    except OpskitError as error:
        if is_outage(error):  # The write may have landed all the same.
            raise _may_be_open(record.id, error) from error
        raise


def submit(
    cluster: LiveCluster, journal: Journal, recipe: Recipe, parent: Parent | None = None
) -> Run:
    """If it raises, either nothing is left, or the message names what is."""
    run = Run(cluster, store(cluster, journal), recipe, parent)
    if journal.step(RECHECK):  # It may have long to wait, and holds nothing meanwhile.
        return run
    try:
        perform(run, TAKE_LOCK)
    except HandedOver:
        raise
    except Lost as lost:
        raise after_losing(run, lost) from None
    except (Exception, KeyboardInterrupt) as error:
        withdraw(run, error)
        if isinstance(error, Stop):
            raise ActionRefused(str(error)) from None
        raise
    return run


def leave_for_another(cluster: LiveCluster, owned: Owned[S]) -> S:
    try:
        patiently(cluster, owned.let_go)
    except Lost:
        pass  # The reply was lost, or another has claimed it already.
    except OpskitError as error:
        raise _may_be_open(owned.record.id, error) from error
    return owned.record


def withdraw(run: Run, why: object) -> None:
    """It never acted, so it is no part of the audit trail."""

    def remove() -> None:
        run.lock.release()
        run.owned.delete()

    try:
        patiently(run.cluster, remove)
    except Lost as lost:
        if not lost.abandoned:  # Otherwise the reply to our deletion was lost.
            raise after_losing(run, lost) from None
    except OpskitError as error:
        with contextlib.suppress(OpskitError):
            run.owned.update(stop_requested_by=str(caller(run.cluster)))
        raise _may_be_open(run.journal.id, why) from error


def _may_be_open(id: str, why: object) -> ActionFailed:
    return ActionFailed(
        f"{id} did not start, and nothing was evicted or cordoned. {why} It may be open all the "
        f"same, and then a runner or `opskit resume` could carry it out. Run `opskit abort {id}`."
    )
