"""One gRPC call to the context's own provider."""

import re
from collections.abc import Callable, Iterator

from msgspec.structs import asdict

from opskit.cluster.live import LiveCluster
from opskit.csp import CspClient, CspError
from opskit.errors import ActionRefused, InvalidInput
from opskit.model.journal import Journal, SignalOutcome, State
from opskit.model.node import Node
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Route, Step, Stop
from opskit.remediation.steps.signal import SIGNAL, conclude, send_once, signal_of
from opskit.remediation.steps.verify import has_a_new_boot

# NVSentinel's provider has no terminate for AWS, Azure, Nebius or OCI.
_CANNOT_TERMINATE = re.compile(r"(aws|azure|nebius|oci)://|ocid1\.")


def provider(cluster: LiveCluster, timeout: float) -> CspClient:
    if (csp := cluster.settings.csp) is None:
        raise InvalidInput(
            f'No provider is set for this context. Add [contexts."{cluster.context}".csp] to '
            "opskit.toml, or choose the manual route and do the hardware step yourself."
        )
    return CspClient(**asdict(csp), timeout=timeout)


def nvsentinel_can_terminate(node: Node) -> Iterator[Blocker]:
    if _CANNOT_TERMINATE.match(node.provider_id):
        message = (
            f"NVSentinel's provider is not known to terminate machines such as {node.provider_id}. "
            "Choose the manual route, and end it in the cloud's console."
        )
        yield Blocker(Code.LIKELY_FAILURE, message, f"{node.name} terminate")


def _step(
    verb: str,
    call: Callable[[CspClient, Journal], str],
    if_nvsentinel: Callable[[Node], Iterator[Blocker]] = lambda node: iter(()),
    aftermath: Callable[[Run], str] | None = None,
) -> Step:
    def check(draft: Draft) -> Iterator[Blocker]:
        node = draft.node
        if draft.is_for_a_runner:
            return
        try:
            with provider(draft.cluster, draft.config.timeouts.request) as client:
                if client.preflight(verb, node.name, node.uid):
                    yield from if_nvsentinel(node)
        except (CspError, InvalidInput) as error:
            yield Blocker(Code.ROUTE, str(error))

    def send(run: Run, client: CspClient) -> str:
        try:
            return call(client, run.journal)
        except (CspError, InvalidInput) as error:
            if isinstance(error, InvalidInput) or error.refused:
                raise ActionRefused(str(error)) from None
            raise

    def signal(run: Run) -> Done:
        if run.journal.signal:
            return conclude(run)
        with provider(run.cluster, run.timeouts.signal) as client:
            try:  # A provider that fails this is certain to have done nothing.
                client.preflight(verb, run.target.name, run.target.uid)
            except CspError as error:
                # A rollout that waits tries again later, since a provider may be down for a moment.
                state = (
                    State.BLOCKED if run.journal.rollout and run.policy.is_patient else State.FAILED
                )
                raise Stop(f"No signal was sent. {error}", state) from None
            return send_once(run, lambda: send(run, client))

    title = "Send one signal to the provider"
    return Step(SIGNAL, title, signal, check=check, aftermath=aftermath)


def _says_ready(run: Run) -> bool | None:
    """Always asked: one provider powers the machine back on only when it is polled."""
    signal = signal_of(run)
    if signal.outcome is not SignalOutcome.ACCEPTED:
        return None
    with provider(run.cluster, run.timeouts.request) as client:
        return client.is_node_ready(run.target.name, signal.request_id)


def _may_stay_off(run: Run) -> str:
    on_nebius = run.target.provider_id.startswith("nebius://")
    if on_nebius and run.signal_may_land and not has_a_new_boot(run):
        return (
            "On Nebius a reboot only stops the machine, and a later poll starts it. It may stay "
            "powered off: start it in the console."
        )
    return ""


def _reboot(client: CspClient, journal: Journal) -> str:
    return client.reboot(journal.node.name, journal.id, node_uid=journal.node.uid)


def _terminate(client: CspClient, journal: Journal) -> str:
    return client.terminate(journal.node.name, node_uid=journal.node.uid)


def _route(step: Step, says_ready: Callable[[Run], bool | None] | None = None) -> Route:
    reason = "one gRPC call to this context's provider"
    return Route("csp", reason, (step,), says_ready=says_ready)


REBOOT = _route(_step("reboot", _reboot, aftermath=_may_stay_off), _says_ready)
TERMINATE = _route(_step("terminate", _terminate, nvsentinel_can_terminate))
