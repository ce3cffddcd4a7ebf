"""What Karpenter and Koordinator mean for a plan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import Forbidden, NotInstalled
from opskit.model.claims import NodeClaim
from opskit.model.journal import Options
from opskit.model.kinds import MIGRATION_JOBS, RESERVATIONS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.nodeclaims.deadlines import expiry, removal, repair_deadline
from opskit.nodeclaims.relations import claims_for, nodes_for
from opskit.remediation.checks.pods import Fate
from opskit.remediation.engine.blocker import Blocker
from opskit.remediation.routes.karpenter import manages
from opskit.support.text import some, stamp

Remark = Blocker | str


def about_karpenter(
    cluster: Cluster, kind: str, node: Node, options: Options
) -> tuple[NodeClaim | None, list[Remark]]:
    """The node's one claim, if it has one, and what the user should know."""
    claims, remarks = list[NodeClaim](), list[Remark]()
    try:
        claims = claims_for(cluster, node) if manages(node) else []
    except NotInstalled:
        pass
    except Forbidden as error:
        remarks.append(Blocker("rbac", f"Karpenter's plans for {node.name} are unknown. {error}"))
    claim = claims[0] if len(claims) == 1 else None
    if why := removal(node, claim):
        remarks.append(Blocker("being-removed", f"{node.name} is already being removed: {why}."))
    if options.route == "karpenter":
        remarks += _about_deleting(cluster, node, claims)
    elif claim and kind == "terminate":
        remarks.append(
            "Karpenter owns this machine, and will take minutes to notice that it is gone."
        )
    elif claim and kind != "uncordon":
        remarks += _deadlines(cluster, kind, node, claim)
    return claim, remarks


def _about_deleting(cluster: Cluster, node: Node, claims: list[NodeClaim]) -> Iterator[Remark]:
    if len(claims) != 1:
        names = some(claim.name for claim in claims) or "none"
        message = f"{node.name} must have exactly one claim, and has: {names}. See the audit."
        yield Blocker("route", message)
    elif others := [n.name for n in nodes_for(cluster, claims[0]) if n.name != node.name]:
        message = f"{claims[0].name} is also the claim of {some(others)}, which would go with it."
        yield Blocker("duplicate-node", f"{message} Delete the Node that is not real first.")
    else:
        yield f"Deletes {claims[0].kind} {claims[0].name}, which cannot be cancelled."


def _deadlines(cluster: Cluster, kind: str, node: Node, claim: NodeClaim) -> Iterator[str]:
    if expires := expiry(cluster, claim):
        yield f"Karpenter expires this node at {stamp(expires)}, which nothing here can stop."
    if due := repair_deadline(node):
        yield f"If Karpenter's node repair is on, it deletes this node at {stamp(due)} (as on AWS)."
    elif kind == "reboot":
        yield "If Karpenter's node repair is on, it deletes a node that is NotReady for 30 min."


def with_migrations(
    cluster: Cluster, kind: str, options: Options, fates: Sequence[Fate]
) -> tuple[list[Fate], list[Remark]]:
    """Mark the pods that will move through a hold. A `migrate` leaves the others where they are."""
    api, remarks = live(cluster).api, list[Remark]()
    reserving, leaving = kind == "migrate" or options.reserve, [f for f in fates if not f.stays]
    jobs = []
    try:
        if reserving:
            api.version_of(RESERVATIONS)
        if options.route == "koordinator" or (leaving and api.serves(MIGRATION_JOBS)):
            jobs = api.all(MIGRATION_JOBS)
    except NotInstalled as error:
        remarks.append(Blocker("route", str(error)))
    except Forbidden as error:
        remarks.append(Blocker("rbac", f"Whether Koordinator is moving a pod is unknown. {error}"))

    def revised(fate: Fate) -> Fate:
        job = next((job.name for job in jobs if job.moves(fate.pod)), "")
        why = (
            f"PodMigrationJob {job} is already moving it" if job else _unmovable(cluster, fate.pod)
        )
        if kind == "migrate" and why:
            remarks.append(f"{fate.pod.key} cannot use a hold, and stays. {why}.")
            return Fate(fate.pod, True, (why,))
        if job:
            two = Blocker("migrating", f"{fate.pod.key}: {why}. Wait for that job, or delete it.")
            return replace(fate, objections=(*fate.objections, two))
        if reserving and why:
            remarks.append(f"{fate.pod.key} is evicted with no hold. {why}.")
        return replace(fate, moves=reserving and not why)

    result = [fate if fate.stays else revised(fate) for fate in fates]
    if kind == "migrate" and not any(fate.moves for fate in result):
        message = "No pod here can use a hold. Drain the node if they must leave regardless."
        remarks.append(Blocker("nothing-to-move", message))
    return result, remarks


def _unmovable(cluster: Cluster, pod: Pod) -> str:
    owner, scheduler = pod.controller, pod.spec.scheduler_name or "default-scheduler"
    if pod.terminating:
        return "It is already terminating"
    if owner is None or owner.kind == "DaemonSet":
        return "It has no controller to make a replacement"
    if scheduler not in cluster.config.reservations.schedulers:
        return f"Its scheduler, {scheduler}, does not see holds"
    return ""
