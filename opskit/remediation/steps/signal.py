"""Ask for the hardware step at most once: write the intent, then send, then write the outcome."""

from collections.abc import Callable

from msgspec.structs import asdict, replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.csp import CspClient, CspError
from opskit.errors import ApiError, Conflict, InvalidInput, NotFound, NotInstalled
from opskit.model.base import Resource
from opskit.model.decoding import Json
from opskit.model.journal import Journal, Signal, State
from opskit.model.kinds import Kind
from opskit.model.node import Node
from opskit.remediation.checks import guards
from opskit.remediation.checks.actors import other_actors
from opskit.remediation.checks.pods import read_fates
from opskit.remediation.engine.blocker import Blocker, standing
from opskit.remediation.engine.context import Context, Stop, Task, with_condition
from opskit.remediation.engine.owned import may_pass, through_outage
from opskit.remediation.steps.health import faults, shortfall
from opskit.support.text import some, utcnow

UNKNOWN = "The outcome of the request is unknown, and it will not be sent again"


def provider(cluster: Cluster, timeout: float) -> CspClient:
    if (csp := live(cluster).settings.csp) is None:
        raise InvalidInput(
            f'No provider is set for this context. Add [contexts."{cluster.context}".csp] to '
            "opskit.toml, or choose the manual route and do the hardware step yourself."
        )
    return CspClient(**asdict(csp), timeout=timeout)


def as_it_was(context: Context) -> bool:
    """Same boot and healthy: with no request in flight, there is no reason to keep our cordon."""
    node = context.node()
    return bool(
        node
        and node.boot_id == context.machine.boot_id
        and not shortfall(context, node)
        and not faults(context, node)
    )


def intend(context: Context, outcome: str = "") -> None:
    node = context.before_harm()
    _still_drained(context, node)
    _still_allowed(context, node)
    context.owned.update(signal=Signal(utcnow(), node.ready, outcome))
    # That write is also when we learn of an abort that came just before it.
    if context.journal.stop_requested_by or context.cancelled.is_set():
        context.owned.update(signal=None)
        context.check_cancelled()


def _still_allowed(context: Context, node: Node) -> None:
    """A drain takes minutes, and a resume may come days later."""
    remarks = (
        *guards.off_limits(context.config, node),
        *guards.circuit_breaker(context.api),
        *other_actors(context.api, node, context.journal.id),
    )
    if found := standing((r for r in remarks if isinstance(r, Blocker)), context.options):
        raise Stop(State.BLOCKED, f"Stopped before the {context.journal.kind}. {found[0].message}")


def _still_drained(context: Context, node: Node) -> None:
    """A resumed action may have drained long ago, and some pods tolerate a cordon."""
    trusting = "unconfirmed-drain" in context.options.overrides and not node.ready
    fates = read_fates(context.api, node.name)
    if late := [f.pod.key for f in fates if not f.stays and not (trusting and f.pod.terminating)]:
        raise Stop(State.BLOCKED, f"{some(late)} arrived after the drain. Plan again.")


def record(context: Context, outcome: str, request_id: str = "", detail: str = "") -> None:
    status, reason = {"accepted": ("True", "Succeeded"), "refused": ("False", "Failed")}.get(
        outcome, ("Unknown", "OutcomeUnknown")
    )

    def change(journal: Journal) -> Journal:
        assert journal.signal is not None
        signal = replace(journal.signal, outcome=outcome, request_id=request_id, detail=detail)
        journal = with_condition(journal, "SignalSent", status, reason, request_id or detail)
        return replace(journal, signal=signal)

    context.owned.update(change)


def conclude(context: Context) -> str:
    signal = context.journal.signal
    assert signal is not None
    if signal.outcome == "refused":
        message = f"The {context.journal.kind} was refused, so it did not happen. {signal.detail}"
        raise Stop(State.FAILED, message, keep_cordon=not as_it_was(context))
    if signal.outcome == "accepted":
        return f"Accepted ({signal.request_id})" if signal.request_id else "Accepted"
    if not signal.detail:
        record(context, "", detail="The runner stopped between intent and answer.")
    return f"{UNKNOWN}. {signal.detail}".strip()


def _call_provider(context: Context) -> str:
    journal = context.journal
    if journal.signal is None:
        with provider(context.cluster, context.timeouts.signal) as client:
            client.check()  # A provider that cannot be reached is certain to have done nothing.
            intend(context)
            context.owned.fence()
            try:
                if journal.kind == "reboot":
                    request_id = client.reboot(journal.node.name, journal.id)
                else:
                    request_id = client.terminate(journal.node.name)
            except CspError as error:
                record(context, "refused" if error.refused else "", detail=str(error))
            else:
                record(context, "accepted", request_id)
    return conclude(context)


def create_once(context: Context, kind: Kind[Resource], body: Callable[[], Json]) -> str:
    """For requests that are objects. The name is the action's id, so there can be only one."""
    name = context.journal.id
    accepted = f"{kind.name}/{name}"

    def create() -> None:
        context.owned.fence()
        context.api.create(kind, manifest)

    if context.journal.signal is None:
        manifest = body()
        intend(context)
        try:
            through_outage(context.timeouts, create)
        except Conflict:  # Our own earlier try, whose reply was lost.
            record(context, "accepted", accepted)
        except (ApiError, NotFound, NotInstalled) as error:
            if may_pass(error):
                raise
            record(context, "refused", detail=str(error))
        else:
            record(context, "accepted", accepted)
    # If it is absent, it was never created or it ran and was deleted. Nobody can tell which.
    elif not context.journal.signal.outcome and context.api.get(kind, name, context.namespace):
        record(context, "accepted", accepted)
    return conclude(context)


def _hand_to_person(context: Context) -> str:
    if context.journal.signal is None:
        intend(context, "manual")
    context.set_condition("ManualMode", "True", "OutsideActorRequired")
    return f"Drained and locked. Now {context.journal.kind} {context.machine.name} yourself"


CALL_PROVIDER = Task("signal", "Send one signal to the provider", _call_provider)
HAND_TO_PERSON = Task("signal", "Hand over to you", _hand_to_person)
