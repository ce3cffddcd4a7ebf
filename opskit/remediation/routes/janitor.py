"""The route through NVSentinel's janitor, which needs the node's Lease for itself."""

from collections.abc import Callable, Iterator

from opskit.cluster.journal_labels import label_of_node
from opskit.cluster.live import LiveCluster
from opskit.errors import ApiError, NotInstalled
from opskit.kube.transport import is_webhook_down
from opskit.model import kinds
from opskit.model.base import find_condition, is_true
from opskit.model.decoding import Json
from opskit.model.gpus import GPU_UUID
from opskit.model.journal import Options, SignalOutcome
from opskit.model.node import Node
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.draft import Draft, Remark, needs
from opskit.remediation.engine.outages import is_outage
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Route, Step, Stop, Wait
from opskit.remediation.routes.csp import nvsentinel_can_terminate
from opskit.remediation.routes.janitor_requests import Request, RequestKind, delete, withdraw
from opskit.remediation.steps import signal
from opskit.remediation.steps.health import unchanged_and_healthy
from opskit.remediation.steps.verify import stop_if_back_in_service
from opskit.support.text import duration_text


def _manifest(what: RequestKind, metadata: Json, node: str, options: Options) -> Json:
    labels = {"app.kubernetes.io/managed-by": "opskit", **label_of_node(node)}
    return {
        "metadata": metadata | {"labels": labels},
        "spec": {"nodeName": node, **what.spec(options)},
    }


def _check(what: RequestKind, draft: Draft) -> Iterator[Remark]:
    api = draft.api
    kind = what.kind
    try:
        api.version_of(kind)
        yield from needs("get create delete", kind)
        if draft.cluster.writable and api.allows("create", kind):
            name = {"generateName": "opskit-dry-run-"}
            api.dry_run(kind, _manifest(what, name, draft.node.name, draft.options))
    except NotInstalled as error:
        yield Blocker(Code.ROUTE, str(error))
    except ApiError as error:
        if is_webhook_down(error):
            message = (
                "The janitor's webhook does not answer. Is it running? Or choose another route."
            )
            yield Blocker(Code.ROUTE, f"{message} {error}")
        elif is_outage(error):
            raise
        else:
            yield Blocker(Code.ROUTE, f"The janitor would refuse this {kind.name}: {error}")


def _ask(what: RequestKind, run: Run) -> Done:
    def manifest() -> Json:
        return _manifest(what, {"name": run.journal.id}, run.target.name, run.options)

    return signal.create_once(run, what.kind, manifest)


def _follow(what: RequestKind, run: Run) -> Done | Wait:
    signal.conclude(run)
    sent = signal.signal_of(run)
    if sent.outcome is SignalOutcome.UNKNOWN and not sent.request_id:
        message = f"There is no {what.kind.name} to follow. {signal.UNKNOWN}. Plan again."
        raise Stop(message, keep_cordon=not unchanged_and_healthy(run))
    request = what.read(run)
    if request is None and not what.shows_on_the_node:
        raise Stop(f"The {what.kind.name} was deleted before it finished. Check the node.")
    if request is None:
        detail = "The request was deleted before it finished."
        signal.record(run, SignalOutcome.UNKNOWN, sent.request_id, detail)
        return _take_the_lock_back(run, "The request is gone")
    if request.status.completion_time:
        if not _has_succeeded(request):
            run.node_if_any()
            stop_if_back_in_service(run)  # It may have seen that before we did.
            raise Stop(f"The janitor gave up: {_summary(request)}.")
        return _take_the_lock_back(run, _summary(request))
    if run.lock.is_taken_by_us():
        signal.check_again(run)  # It is this that sets the janitor off.
        run.lock.release()
    if not request.status.start_time and not request.status.conditions:
        return _await_pickup(run)
    return _await_end(what, run, request)


def _await_pickup(run: Run) -> Wait:
    late = Stop("The janitor never began it. Is the janitor running?")
    return Wait("Waiting: the janitor has not begun", run.timeouts.janitor_pickup, expired=late)


def _await_end(what: RequestKind, run: Run, request: Request) -> Wait:
    why = f"the janitor reports {_summary(request)}"
    seconds = what.patience(run.timeouts)
    if is_true(request.status.conditions, "ManualMode"):
        why = f"the janitor is in manual mode, so {run.journal.kind} {run.target.name} yourself"
        seconds = run.timeouts.manual
    if what.shows_on_the_node and not is_true(request.status.conditions, "SignalSent"):
        node = run.node_if_any()
        if node is None or node.boot_id != run.target.boot_id:
            delete(what, run, request)  # It was done by hand, and must not be done again.
        stop_if_back_in_service(run)
    late = Stop(f"{what.name(run)} is unfinished after {duration_text(seconds)}: {why}.")
    # The janitor's own limits are about the same; leave it time to report them.
    return Wait(f"Waiting: {why}", seconds + run.timeouts.janitor_pickup, expired=late)


def _take_the_lock_back(run: Run, note: str) -> Done | Wait:
    if run.lock.acquire() is None:
        return Done(note)
    # Whoever has it may keep it. The open journal still keeps opskit's other users out.
    seconds = run.timeouts.janitor_pickup
    return Wait("Waiting: the lock", seconds, expired=lambda: Done(note), progress=1)


def _summary(request: Request) -> str:
    def one(type_: str, status: str, reason: str, message: str) -> str:
        says_why = message and (status == "False" or type_ == "Complete")
        return f"{type_}={status} ({reason}{f': {message}' if says_why else ''})"

    conditions = request.status.conditions
    return ", ".join(one(c.type, c.status, c.reason, c.message) for c in conditions) or "nothing"


def _has_succeeded(request: Request) -> bool:
    conditions = request.status.conditions
    if complete := find_condition(conditions, "Complete"):  # It is True on failure too.
        return complete.reason == "GPUResetSucceeded"
    return is_true(conditions, "NodeReady") or is_true(conditions, "NodeTerminated")


def _route(
    what: RequestKind, also: Callable[[Node], Iterator[Blocker]] = lambda node: iter(())
) -> Route:
    def is_default(cluster: LiveCluster, node: Node) -> bool:
        chosen = cluster.settings.route
        return chosen == "janitor" or (chosen == "auto" and cluster.api.serves(what.kind))

    ask = Step(
        signal.SIGNAL,
        "Ask the janitor",
        lambda run: _ask(what, run),
        check=lambda draft: (*_check(what, draft), *also(draft.node)),
        undo=Step("withdraw", "Withdraw what it has not sent", lambda run: withdraw(what, run)),
    )
    follow = Step("janitor", "Hand it the lock, and follow it", lambda run: _follow(what, run))
    reason = "NVSentinel's janitor does the hardware step, and opskit verifies it"
    return Route("janitor", reason, (ask, follow), is_default=is_default)


def _unforced(options: Options) -> Json:
    return {"force": False}


def _selector(options: Options) -> Json:
    assert options.gpus or options.all_gpus  # An empty selector means every GPU.
    uuids = [gpu for gpu in options.gpus if GPU_UUID.fullmatch(gpu)]
    return {"selector": {"uuids": uuids, "pciBusIDs": [g for g in options.gpus if g not in uuids]}}


REBOOT = _route(RequestKind(kinds.REBOOT_NODES, _unforced, lambda t: t.reboot))
TERMINATE = _route(
    RequestKind(kinds.TERMINATE_NODES, _unforced, lambda t: t.terminate), nvsentinel_can_terminate
)
GPU_RESET = _route(
    RequestKind(
        kinds.GPU_RESETS,
        _selector,
        lambda t: t.gpu_reset + 2 * t.gpu_services,
        shows_on_the_node=False,
    )
)
