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
from opskit.remediation.engine.rollout import RolloutRunner
from opskit.remediation.engine.run import Parent, Run
from opskit.remediation.engine.spec import ActionSpec
from opskit.remediation.proposal import Proposal
from opskit.remediation.rechecks import to_resume, to_resume_unattended
from opskit.support.text import name_list


def drive(
    cluster: LiveCluster, owned: Owned[Rollout], on_change: Callable[[Rollout], None] | None
) -> Running[Rollout]:
    runner = runner_of(cluster, owned)
    return Running(cluster.api.clock, owned, runner.run, runner.paused, on_change)


def runner_of(cluster: LiveCluster, owned: Owned[Rollout]) -> RolloutRunner:
    rollout = owned.record
    spec = Catalog(cluster.config).named(rollout.kind)
    is_unattended = rollout.options.policy.is_patient or rollout.details.handover
    lookup = to_resume_unattended if is_unattended else to_resume
    submit = functools.partial(_submit_one, cluster, spec)
    return RolloutRunner(cluster, owned, spec, submit, functools.partial(lookup, cluster))


def _submit_one(
    cluster: LiveCluster, spec: ActionSpec, parent: Parent, machine: PlannedNode, id: str
) -> Run:
    rollout = parent.owned.record
    spec, node = _as_it_is_now(cluster, spec, rollout, machine)
    options = replace(
        rollout.options,
        route=rollout.options.route if spec.routes else "",
        overrides=tuple(code for code in rollout.options.overrides if code != Code.BUDGET),
    )
    requester = Person(rollout.user, rollout.unverified_user)
    person = requester if rollout.details.handover else caller(cluster)
    seen = assess(cluster, spec, node, options, user=person.user)
    seen = dataclasses.replace(
        seen,
        # The lock counts the budgets, and is not misled by a watch that lags.
        objections=tuple(each for each in seen.objections if each.code != Code.BUDGET),
        machine=replace(seen.machine, gpus=max(seen.machine.gpus, machine.gpus)),
    )
    refuse(f"{spec.name} {machine.name}", Consent.stored_in(rollout).standing(seen.objections))
    proposal = Proposal.shown(cluster, id, options, seen)
    unseen = sorted(proposal.workloads.difference(rollout.workloads))
    if unseen and options.policy.jobs is not Jobs.EVICT:
        raise ActionRefused(
            f"{name_list(unseen)} arrived on {machine.name} after the rollout was planned. "
            "Wait for "
            "that to end, or plan another rollout that waits for jobs or evicts them."
        )
    if why := why_unapproved(cluster, rollout, spec, Cost.of(cluster.config, [seen]).gpus):
        raise ActionRefused(f"{machine.name}: {why}")
    return proposal.submit(parent, person)


def _as_it_is_now(
    cluster: LiveCluster, spec: ActionSpec, rollout: Rollout, machine: PlannedNode
) -> tuple[ActionSpec, Node]:
    node = spec.subject.read(cluster.api, machine.name)
    if node is None or node.uid != machine.uid:
        raise _changed(machine, "deleted" if node is None else "replaced")
    if node.boot_id == machine.boot_id:
        return spec, node
    if spec.if_rebooted and rollout.options.policy.accept_reboots:
        return spec.if_rebooted, node
    raise _changed(machine, "rebooted by someone else")


def _changed(machine: PlannedNode, how: str) -> ActionRefused:
    return ActionRefused(f"{machine.name} was {how} after the rollout was planned.", [Code.CHANGED])
