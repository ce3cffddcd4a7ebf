"""Where each action stands, read from its journal alone, so that every viewer sees the same."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from opskit.cluster.base import Cluster
from opskit.cluster.journal_labels import NODE_UID
from opskit.errors import InvalidInput
from opskit.model.journal import Journal, Rollout, State, StepRecord
from opskit.model.journal_encoding import read_stored
from opskit.model.kinds import JOURNALS, NODES, ROLLOUTS
from opskit.model.objects import ConfigMap
from opskit.remediation.catalog import Catalog
from opskit.remediation.engine.approval import granted
from opskit.remediation.engine.detached import expiry
from opskit.remediation.engine.records import Unreadable, is_finished, record_in, seen_rollout
from opskit.remediation.engine.spec import UNLOCK
from opskit.remediation.engine.states import as_answered, state_of
from opskit.remediation.terms import in_words


@dataclass(frozen=True, kw_only=True)
class Status:
    """One action or rollout, as `statuses` gives it.

    Attributes:
        id: What `resume`, `abort` and `pause` take.
        kind: As `plan` takes it.
        label: The kind, as on its button.
        state: As in `actions`.
        open: Whether it has yet to end.
        nodes: The names of what it acts on.
        is_rollout: Whether it is one. `rollout_nodes` then gives the state of each node.
        rollout: The id of the rollout that it is a part of, if any.
        user: Who confirmed it, as the API server knows them.
        unverified_user: Their name on a JupyterHub, if they used one. Nothing vouches for it.
        requester: Those two in words, for showing.
        reason: Why they did.
        started: When. None if it cannot be read.
        message: How it ended or why it cannot be read, or else what it waits for.
        stop_requested_by: Who has asked it to stop or pause, if anyone.
        steps: Those that do its work, each with `title`, `started`, `finished`, `failed` and
            `note`.
        clean_up: Those that follow the work, whatever its outcome.
        detached: Whether it is for `opskit runner` to carry out.
        jobs: Its policy for jobs, as `plan_rollout` takes it. Empty for the usual one.
        terms: Its policy and who approved it, in sentences.
        log: The end of its burn-in's log, redacted.
    """

    id: str
    kind: str = ""
    label: str = ""
    state: str
    open: bool
    nodes: tuple[str, ...]
    is_rollout: bool
    rollout: str = ""
    user: str = ""
    unverified_user: str = ""
    requester: str = ""
    reason: str = ""
    started: datetime | None = None
    message: str = ""
    stop_requested_by: str = ""
    steps: tuple[StepRecord, ...] = ()
    clean_up: tuple[StepRecord, ...] = ()
    detached: bool = False
    jobs: str = ""
    terms: tuple[str, ...] = ()
    log: str = ""


def statuses(
    cluster: Cluster,
    *,
    ids: Collection[str] = (),
    nodes: Collection[str] = (),
    finished: bool = False,
) -> list[Status]:
    """The open actions and rollouts, newest first, from the connection's watch.

    Args:
        cluster: A live cluster or a recording.
        ids: Also these, though they have ended.
        nodes: Also the actions that have ended on these nodes.
        finished: Also all that have ended. They follow the open ones.

    Returns:
        A `Status` for each, with its steps.

    Raises:
        Unavailable: The journals cannot be read.
    """
    known = cluster.read(NODES) if nodes else None
    uids = [node.uid for node in map(known.get, nodes) if node] if known else []
    found: dict[str, ConfigMap] = {}
    for kind in (JOURNALS, ROLLOUTS):
        stored = cluster.require(kind, cluster.lock_namespace)
        chosen = stored.all() if finished else stored.lookup(_by_being_open, True)
        chosen += (each for id in ids for each in stored.lookup(_by_name, id))
        chosen += (each for uid in uids for each in stored.lookup(_by_node, uid))
        found |= {each.name: each for each in chosen}
    catalog = Catalog(cluster.config)
    read = (_status(cluster, catalog, each) for each in found.values())
    return sorted(read, key=lambda each: (each.open, each.started or cluster.now()), reverse=True)


def _by_being_open(stored: ConfigMap) -> tuple[bool]:
    return (not is_finished(stored),)


def _by_name(stored: ConfigMap) -> tuple[str]:
    return (stored.name,)


def _by_node(stored: ConfigMap) -> tuple[str]:
    return (stored.labels.get(NODE_UID, ""),)


def _status(cluster: Cluster, catalog: Catalog, config_map: ConfigMap) -> Status:
    try:
        is_rollout = record_in(config_map) is Rollout
        record = (
            seen_rollout(cluster, config_map) if is_rollout else read_stored(Journal, config_map)
        )
        record = as_answered(cluster, record, config_map)
    except InvalidInput as error:
        node = Unreadable(config_map, str(error)).name_among(cluster.read(NODES).all())
        return Status(
            id=config_map.name,
            state="unreadable",
            open=not is_finished(config_map),
            nodes=(node,) if node else (),
            is_rollout=record_in(config_map) is Rollout,
            message=str(error),
        )
    steps = _steps_worth_showing(catalog, record) if isinstance(record, Journal) else []
    targets = (record.node,) if isinstance(record, Journal) else record.nodes
    last = {*record.details.clean_up, UNLOCK}
    waiting = (step.note for step in steps if step.started and not step.finished)
    policy = in_words(record.options.policy, is_rollout, cluster.now())
    approved = granted(record)
    return Status(
        id=record.id,
        kind=record.kind,
        label=catalog.label(record.kind),
        state=state_of(record, cluster.now()),
        open=record.open,
        nodes=tuple(target.name for target in targets),
        is_rollout=isinstance(record, Rollout),
        rollout=record.rollout if isinstance(record, Journal) else "",
        user=record.user,
        unverified_user=record.unverified_user,
        requester=record.requester,
        reason=record.options.reason,
        started=record.start_time,
        message=expiry(record, cluster.now()) or record.message or next(waiting, ""),
        stop_requested_by=record.stop_requested_by if record.open else "",
        steps=tuple(step for step in steps if step.name not in last),
        clean_up=tuple(step for step in steps if step.name in last),
        detached=record.details.detached is not None,
        jobs=str(record.options.policy.jobs),
        terms=(*policy, f"{approved}.") if approved else tuple(policy),
        log=record.details.burn_in.log if record.details.burn_in else "",
    )


def _steps_worth_showing(catalog: Catalog, journal: Journal) -> list[StepRecord]:
    spec = catalog.to_carry_out.get(journal.kind)
    going_well = journal.outcome in (None, State.SUCCEEDED)
    idle = spec.idle_on_success if spec and going_well else ()
    return [step for step in journal.steps if step.failed or step.name not in idle]
