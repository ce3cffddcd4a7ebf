"""Carrying a stored rollout out: each node is planned afresh when its turn comes."""

import dataclasses
import functools
from collections.abc import Callable

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionRefused
from opskit.model.journal import Person, PlannedNode, Rollout
from opskit.model.node import Node
from opskit.model.policy import Jobs
from opskit.remediation.assessment import assess
from opskit.remediation.catalog import Catalog
from opskit.remediation.cost import Cost
from opskit.remediation.engine.approval import why_unapproved
from opskit.remediation.engine.blocker import Code, Consent, refuse
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.handle import Running
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.rollout import RolloutDriver
from opskit.remediation.engine.run import Parent, Run
from opskit.remediation.engine.spec import ActionSpec
from opskit.remediation.proposal import Proposal
from opskit.remediation.rechecks import to_resume, to_resume_unattended
from opskit.support.text import name_list


def drive(
    cluster: LiveCluster, owned: Owned[Rollout], on_change: Callable[[Rollout], None] | None
) -> Running[Rollout]:
    driver = driver_of(cluster, owned)
    return Running(cluster.api.clock, owned, driver.run, driver.paused, on_change)


def driver_of(cluster: LiveCluster, owned: Owned[Rollout]) -> RolloutDriver:
    rollout = owned.record
    spec = Catalog(cluster.config).named(rollout.kind)
    is_unattended = rollout.options.policy.is_patient or rollout.details.detached
    lookup = to_resume_unattended if is_unattended else to_resume
    submit = functools.partial(_submit_one, cluster, spec)
    return RolloutDriver(cluster, owned, spec, submit, functools.partial(lookup, cluster))


def _submit_one(
    cluster: LiveCluster, spec: ActionSpec, parent: Parent, target: PlannedNode, id: str
) -> Run:
    rollout = parent.owned.record
    spec, node = _as_it_is_now(cluster, spec, rollout, target)
    options = replace(
        rollout.options,
        route=rollout.options.route if spec.routes else "",
        overrides=tuple(code for code in rollout.options.overrides if code != Code.BUDGET),
    )
    requester = Person(rollout.user, rollout.unverified_user)
    person = requester if rollout.details.detached else caller(cluster)
    seen = assess(cluster, spec, node, options, user=person.user)
    seen = dataclasses.replace(
        seen,
        # The lock counts the budgets, and is not misled by a watch that lags.
        objections=tuple(each for each in seen.objections if each.code != Code.BUDGET),
        target=replace(seen.target, gpus=max(seen.target.gpus, target.gpus)),
    )
    refuse(f"{spec.name} {target.name}", Consent.stored_in(rollout).not_waived(seen.objections))
    proposal = Proposal.shown(cluster, id, options, seen)
    unseen = sorted(proposal.workloads.difference(rollout.workloads))
    if unseen and options.policy.jobs is not Jobs.EVICT:
        raise ActionRefused(
            f"{name_list(unseen)} arrived on {target.name} after the rollout was planned. "
            "Wait for that to end, or plan another rollout that waits for jobs or evicts them."
        )
    if why := why_unapproved(cluster, rollout, spec, Cost.of(cluster.config, [seen]).gpus):
        raise ActionRefused(f"{target.name}: {why}")
    return proposal.submit(parent, person)


def _as_it_is_now(
    cluster: LiveCluster, spec: ActionSpec, rollout: Rollout, target: PlannedNode
) -> tuple[ActionSpec, Node]:
    node = spec.subject.read(cluster.api, target.name)
    if node is None or node.uid != target.uid:
        raise _changed(target, "deleted" if node is None else "replaced")
    if node.boot_id == target.boot_id:
        return spec, node
    if spec.if_rebooted and rollout.options.policy.accept_reboots:
        return spec.if_rebooted, node
    raise _changed(target, "rebooted by someone else")


def _changed(target: PlannedNode, how: str) -> ActionRefused:
    return ActionRefused(f"{target.name} was {how} after the rollout was planned.", [Code.CHANGED])
