"""Whether each kind of action would run, found by planning it on a few healthy nodes.

These are the very plans that `opskit act` makes, so a check that is added to one is made here too.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from opskit.cli.doctor.lines import ABSENT, FAILED, OK, WARNING, Line
from opskit.cluster.live import LiveCluster
from opskit.detection.gpu_counts import has_a_card
from opskit.model.kinds import (
    MACHINES,
    MIGRATION_JOBS,
    NODE_CLAIMS,
    NODES,
    PODS,
    REBOOT_NODES,
    RESERVATIONS,
)
from opskit.model.node import Node
from opskit.model.policy import PLAIN
from opskit.remediation import ActionSpec, Catalog, Plan, plan
from opskit.remediation.actions import burn_in, end_claim, migrate
from opskit.remediation.checks import guards, karpenter, permissions
from opskit.remediation.engine.admission import busy_nodes
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.budgets import Budgets, is_down
from opskit.remediation.engine.detached import live_runners
from opskit.remediation.engine.draft import Need, needs
from opskit.remediation.engine.final_message import describe
from opskit.remediation.routes import holds

_MOST_TRIED = 3
"""Nodes of one sort, before what blocks them all is put down to the set-up."""
_OF_THE_SET_UP = (
    Code.CIRCUIT_BREAKER,
    Code.CONTROL_PLANE,
    Code.EXCLUDED,
    Code.LOCK_NAMESPACE,
    Code.RBAC,
    Code.ROUTE,
    Code.UNREADABLE_JOURNAL,
    Code.WRONG_CLUSTER,
)
_OF_ITS_PODS = (Code.MIGRATING, Code.NOTHING_TO_MOVE, Code.OVERLAPPING_PDBS, Code.WAIT_FOR_PDB)
_BEST_FIRST = (OK, WARNING, FAILED)


class Wanted(NamedTuple):
    namespace: str
    """The only one whose pods have to be evicted, if there is such a one."""
    kinds: Collection[str]
    detach: bool


class _Outcome(NamedTuple):
    result: str
    detail: str


def rehearse(cluster: LiveCluster, wanted: Wanted) -> Iterator[Line]:
    cluster = cluster.for_one_preview()
    samples = _samples(cluster)
    if not samples:
        yield "act", WARNING, "There is no node to try a plan on."
        return
    yield from _about_the_budgets(cluster, samples)
    first_said: dict[str, str] = {}
    for spec in Catalog(cluster.config).specs.values():
        if wanted.kinds and spec.name not in wanted.kinds:
            continue
        for check, result, detail in _of_a_kind(cluster, spec, samples, wanted):
            first = check if result == OK else first_said.setdefault(detail, check)
            yield check, result, detail if first == check else f"As for `{first}`."
    yield from _about_trying_pods(cluster)


def _samples(cluster: LiveCluster) -> list[list[Node]]:
    """Karpenter's nodes apart from the others, since they need other rights and routes."""
    busy = busy_nodes(cluster)
    nodes = list(cluster.nodes())
    preferences: list[Callable[[Node], bool]] = [
        lambda node: not any(guards.off_limits(cluster.config, PLAIN, node)),
        lambda node: bool(node.gpu_capacity) or has_a_card(node),
        lambda node: not (is_down(node) or node.terminating or node.name in busy),
    ]
    for is_preferred in preferences:
        nodes = list(filter(is_preferred, nodes)) or nodes
    others = [node for node in nodes if not karpenter.manages(node)]
    karpenters = [node for node in nodes if karpenter.manages(node)]
    return [_spread(sort) for sort in (others, karpenters) if sort]


def _spread(nodes: list[Node]) -> list[Node]:
    """Neighbours by name tend to share a rack, and whatever is wrong with it."""
    return nodes[:: max(len(nodes) // _MOST_TRIED, 1)][:_MOST_TRIED]


def _of_a_kind(
    cluster: LiveCluster, spec: ActionSpec, samples: list[list[Node]], wanted: Wanted
) -> Iterator[Line]:
    check = f"act {spec.name}"
    if lacks := _optional_part_it_lacks(cluster, spec, wanted):
        yield check, FAILED if wanted.kinds else ABSENT, f"It needs {lacks}."
        return
    rights = _rights_for_other_nodes(cluster, spec, wanted.namespace)
    for blocker in permissions.missing_permissions(cluster.api, cluster.identity, rights):
        yield check, FAILED, blocker.message
        return
    if not spec.subject.is_node:
        yield check, OK, "You have the rights for it."
        return
    make = functools.partial(
        plan, cluster, spec.name, gpus="all" if spec.choose_gpus else None, detach=wanted.detach
    )
    if spec is burn_in.SPEC:
        for test in _burn_ins(cluster, wanted):
            yield f"{check} {test}", *_on_each_sort(functools.partial(make, burn_in=test), samples)
        return
    usual = _on_each_sort(make, samples)
    yield check, *usual
    if usual.result == FAILED:
        return
    for route in spec.routes:
        if _is_set_up(cluster, route.name):
            chosen = _on_each_sort(functools.partial(make, route=route.name), samples)
            if chosen.result == FAILED:  # It is not the usual route, which works.
                yield f"{check} by {route.name}", WARNING, chosen.detail


def _optional_part_it_lacks(cluster: LiveCluster, spec: ActionSpec, wanted: Wanted) -> str:
    api = cluster.api
    if spec is migrate.SPEC and not api.serves(RESERVATIONS):
        return "Koordinator"
    if spec is end_claim.SPEC and not (api.serves(NODE_CLAIMS) or api.serves(MACHINES)):
        return "Karpenter"
    if spec is burn_in.SPEC and not _burn_ins(cluster, wanted):
        return "a test under [burn_in] in opskit.toml"
    return ""


def _burn_ins(cluster: LiveCluster, wanted: Wanted) -> list[str]:
    if not wanted.detach:
        return list(cluster.config.burn_in)
    return sorted({test for runner in live_runners(cluster).values() for test in runner.burn_ins})


def _rights_for_other_nodes(cluster: LiveCluster, spec: ActionSpec, namespace: str) -> list[Need]:
    """A plan asks for these only where it has pods to evict, or a claim to delete."""
    rights = permissions.to_evict(cluster.api, [namespace]) if spec.evicts else []
    if spec is migrate.SPEC:
        rights += holds.RIGHTS
    if spec is end_claim.SPEC:
        for kind in filter(cluster.api.serves, (NODE_CLAIMS, MACHINES)):
            rights += needs("get delete", kind)
    return rights


def _is_set_up(cluster: LiveCluster, route: str) -> bool:
    """For those that are not always the usual one. The provider has a line of its own."""
    reset = cluster.config.gpu_reset
    return {
        "janitor": cluster.api.serves(REBOOT_NODES),
        "job": bool(reset.image or reset.template),
        "koordinator": cluster.api.serves(MIGRATION_JOBS),
    }.get(route, False)


def _on_each_sort(make: Callable[[str], Plan], samples: list[list[Node]]) -> _Outcome:
    planned_on = []
    warning = None
    for nodes in samples:
        outcome = _on_the_best_of(make, nodes)
        if outcome.result == FAILED:
            return outcome
        if outcome.result == WARNING:
            warning = outcome
        planned_on.append(outcome.detail)
    return warning or _Outcome(OK, f"Planned on {' and on '.join(planned_on)}.")


def _on_the_best_of(make: Callable[[str], Plan], nodes: Sequence[Node]) -> _Outcome:
    outcomes = []
    for node in nodes:
        outcome = _on(make, node)
        outcomes.append(outcome)
        # What does not name the node is the same on the next, and may be slow to find again.
        if outcome.result == OK or (outcome.result == FAILED and node.name not in outcome.detail):
            break
    return min(outcomes, key=lambda each: _BEST_FIRST.index(each.result))


def _on(make: Callable[[str], Plan], node: Node) -> _Outcome:
    try:
        made = make(node.name)
    except Exception as error:  # A team's own check may raise anything.
        return _Outcome(FAILED, describe(error))
    if lasting := [each for each in made.blockers if each.code in _OF_THE_SET_UP]:
        return _Outcome(FAILED, _in_words(lasting))
    pods = set(made.pods["pod"])
    if passing := [each for each in made.blockers if not _is_about(each, pods)]:
        return _Outcome(WARNING, f"On {node.name} it is blocked now. {_in_words(passing)}")
    return _Outcome(OK, f"{node.name} by {made.route}" if made.route else node.name)


def _is_about(blocker: Blocker, pods: Collection[str]) -> bool:
    return blocker.code in _OF_ITS_PODS or blocker.subject.partition(" ")[0] in pods


def _in_words(blockers: list[Blocker]) -> str:
    return " ".join(each.message for each in blockers)


def _about_the_budgets(cluster: LiveCluster, samples: list[list[Node]]) -> Iterator[Line]:
    """One that is only full will have room again, and its plans give a warning."""
    budgets = Budgets(cluster.config, PLAIN, cluster.require(NODES), ())
    scopes = {scope for nodes in samples for node in nodes for scope in budgets.scopes(node)}
    if empty := sorted(scope for scope in scopes if not budgets.allowed(scope)):
        fix = "Raise `guards.fleet_budget` or `guards.rack_budget` in opskit.toml."
        yield "budgets", FAILED, f"No node of {empty[-1]} may ever be taken out of service. {fix}"


def _about_trying_pods(cluster: LiveCluster) -> Iterator[Line]:
    locks = cluster.lock_namespace
    runs_jobs = cluster.config.burn_in or _is_set_up(cluster, "job")
    if runs_jobs and not cluster.api.allows("create", PODS, locks):
        unknown = "Whether admission would let in the pod of a reset or a burn-in is unknown"
        yield "act", WARNING, f"{unknown}: you may not create pods in {locks}."
