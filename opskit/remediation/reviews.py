"""The second person's side: reading a request, and approving exactly that."""

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.errors import ActionRefused
from opskit.model.journal import Journal, Rollout
from opskit.model.kinds import CONFIG_MAPS
from opskit.remediation.engine import approval
from opskit.remediation.engine.detached import expiry
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.records import REQUESTED_BY, locate, read_record
from opskit.remediation.engine.spec import GATES
from opskit.remediation.terms import in_words
from opskit.support.retry import compare_and_swap
from opskit.support.text import count, name_list, stamp

_MOST_NAMED = 50


def review(cluster: Cluster, id: str) -> "Review":
    """Read an action or a rollout that awaits approval. Nothing is written until `approve`.

    Args:
        cluster: A live cluster, connected to as the second person.
        id: From `actions`, where its state is "awaiting approval".

    Returns:
        A `Review`. Print it to read the request, and call its `approve()` to let it begin.

    Raises:
        NotFound: There is no such action.
        ActionRefused: It does not await approval.
    """
    cluster = live(cluster)
    return Review(cluster, _awaiting(cluster, read_record(cluster, locate(cluster, id))))


def _awaiting(cluster: LiveCluster, record: Journal | Rollout) -> Journal | Rollout:
    if why := expiry(record, cluster.now()):
        raise ActionRefused(f"{record.id} cannot be approved. {why}")
    if not approval.is_awaited(record) or record.stop_requested_by:
        granted = approval.granted(record)
        already = f"{granted}. " if granted else ""
        raise ActionRefused(f"{record.id} awaits no approval. {already}{record!r}")
    return record


class Review:
    """A request for approval, as it stood when `review` read it.

    Attributes:
        id: Of the action or the rollout.
        user: Who asked, as the API server knows them.
        facts: What would be done, in sentences that are made from the record itself.
        plan: The plan as that person read it when they confirmed it.
        advisory: Whether no admission policy vouches for the two names.
        why_not: Why you cannot approve it. Empty if you can.
    """

    def __init__(self, cluster: LiveCluster, record: Journal | Rollout) -> None:
        asked = record.details.approval
        assert asked is not None
        self._cluster = cluster
        self._digest = approval.digest(record)
        self.id = record.id
        self.user = record.user
        self.plan = record.details.shown
        self.advisory = not approval.is_enforced(cluster) if cluster.writable else asked.advisory
        self.facts = (*_facts(cluster, record), f"It needs approval, since {asked.why}.")
        if self.advisory:
            self.facts += (approval.ADVISORY,)
        self.why_not = ""
        if cluster.identity in (record.user, "unknown"):
            self.why_not = f"You are {cluster.identity}. Someone other than {record.user} must."
            if record.unverified_user:
                self.why_not += " A name on the hub is unverified, and does not count."

    def approve(self) -> None:
        """Let it begin.

        Raises:
            ActionRefused: It is your own request, or it has changed or ended since it was read.
        """
        cluster = self._cluster

        def write() -> None:
            stored = locate(cluster, self.id)
            record = read_record(cluster, stored)
            if approval.granted(record) and stored.annotations.get(approval.APPROVED_AT) == now:
                return  # A reply was lost.
            if approval.digest(_awaiting(cluster, record)) != self._digest:
                raise ActionRefused(f"{self.id} has changed since you read it. Read it again.")
            if (writer := stored.annotations.get(REQUESTED_BY, record.user)) != record.user:
                raise ActionRefused(f"It names {record.user}, but {writer} wrote it. Abort it.")
            annotations = {
                approval.APPROVED_BY: cluster.identity,
                approval.APPROVED_PLAN: self._digest,
                approval.APPROVED_AT: now,
            }
            cluster.api.patch(CONFIG_MAPS, stored, {"metadata": {"annotations": annotations}})

        if self.why_not:
            raise ActionRefused(f"You cannot approve {self.id}. {self.why_not}")
        now = cluster.now().isoformat()
        patiently(cluster, lambda: compare_and_swap(write, cluster.api.clock))

    def __repr__(self) -> str:
        lines = list(self.facts)
        if self.plan:
            lines += ["", f"As {self.user} saw it:", self.plan]
        return "\n".join(lines)


def _facts(cluster: LiveCluster, record: Journal | Rollout) -> list[str]:
    options = record.options
    names = [record.node.name] if isinstance(record, Journal) else [m.name for m in record.nodes]
    nodes = (
        f"{count(len(names), 'node')} ({name_list(names, _MOST_NAMED)})" if names[1:] else names[0]
    )
    facts = [
        f"{record.requester} asks to {record.kind} {nodes} in {cluster.name}.",
        f"Reason, at {stamp(record.start_time)}: {options.reason}",
        *in_words(options.policy, isinstance(record, Rollout), cluster.now()),
    ]
    if len(names) > _MOST_NAMED:
        facts.append(f"`opskit actions {record.id}` lists every node.")
    if options.route:
        facts.append(f"Route: {options.route}.")
    if options.gpus or options.all_gpus:
        facts.append(f"GPUs: {', '.join(options.gpus) or 'all'}.")
    if options.overrides:
        facts.append(f"It overrides these guards: {', '.join(options.overrides)}.")
    if isinstance(record, Journal):
        tidying = {*GATES, *record.details.clean_up}
        facts.append(f"Steps: {', '.join(s.name for s in record.steps if s.name not in tidying)}.")
    return facts
