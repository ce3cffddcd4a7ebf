"""What the user asked for, checked for sense and given a route."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.errors import InvalidInput, NotFound
from opskit.model.journal import Options
from opskit.model.node import Node
from opskit.model.policy import Jobs, Policy
from opskit.remediation.catalog import choose
from opskit.remediation.engine.blocker import OVERRIDES
from opskit.remediation.engine.spec import ActionSpec

_LONGEST_REASON = 1000


def subject_of(cluster: LiveCluster, spec: ActionSpec, name: str) -> tuple[ActionSpec, Node]:
    """Read afresh, with the kind of action that fits what the name turns out to be."""
    if not isinstance(name, str):
        raise InvalidInput(f"Give one node's name, not {name!r}. For several, use plan_rollout.")
    for each in filter(None, (spec, spec.without_node)):
        if found := each.subject.read(cluster.api, name):
            return each, found
    if not spec.subject.is_node:
        raise NotFound(f"There is nothing named {name!r} to {spec.name}. Check the name.")
    cluster.node(name)  # Raises, with the names that are close.
    raise NotFound(f"{name} has just been deleted from {cluster.context}.")


def options_for(
    cluster: LiveCluster,
    spec: ActionSpec,
    node: Node,
    *,
    route: str | None,
    gpus: str | Iterable[str] | None,
    drain_timeout: float | None,
    reserve: bool,
    policy: Policy,
) -> Options:
    gpus = gpus if gpus is None or isinstance(gpus, str) else list(gpus)
    positive = isinstance(drain_timeout, int | float) and 0 < drain_timeout < math.inf
    if drain_timeout is not None and not (spec.evicts and positive):
        raise InvalidInput(
            "A drain timeout is a positive number of seconds, for an action that drains."
        )
    if reserve not in (True, False, None):
        raise InvalidInput(f"`reserve` is True or False, and not {reserve!r}.")
    if reserve and not spec.evicts:
        raise InvalidInput(f"A {spec.name} evicts nothing, so there is nothing to reserve for.")
    if reserve and not spec.can_reserve:
        raise InvalidInput(f"A {spec.name} cannot reserve room. Migrate the node's pods first.")
    if reserve and policy.jobs is Jobs.WAIT:
        raise InvalidInput(
            "Jobs that are waited for are not moved, so there is nothing to reserve."
        )
    if route and not spec.routes:
        raise InvalidInput(
            f"There is no route for {spec.name}, which is done one way. Leave it out."
        )
    if route:
        choose(f"route for {spec.name} named", route, (each.name for each in spec.routes))
    return Options(
        route=route or _usual_route(cluster, spec, node),
        gpus=_gpus(spec, node, gpus),
        all_gpus=gpus == "all",
        drain_timeout=drain_timeout,
        reserve=reserve and spec.offers_reserve,
        policy=policy,
    )


def justified(options: Options, reason: str, overrides: str | Iterable[str]) -> Options:
    if not isinstance(reason, str) or len(reason) > _LONGEST_REASON:
        raise InvalidInput(
            f"A reason is text of up to {_LONGEST_REASON} characters. Name a ticket."
        )
    codes = {*options.overrides, *override_codes(overrides)}
    return replace(options, reason=reason.strip(), overrides=tuple(sorted(codes)))


def override_codes(overrides: str | Iterable[str]) -> tuple[str, ...]:
    several = isinstance(overrides, Iterable) and not isinstance(overrides, str)
    named = overrides if several else filter(None, [str(overrides or "")])
    return tuple(str(choose("override", name, OVERRIDES)) for name in named)


def _usual_route(cluster: LiveCluster, spec: ActionSpec, node: Node) -> str:
    preferred = (r for r in spec.routes if r.is_default and r.is_default(cluster, node))
    return next((each.name for each in (*preferred, *spec.routes)), "")


def _gpus(spec: ActionSpec, node: Node, gpus: str | list[str] | None) -> tuple[str, ...]:
    if spec.choose_gpus is None:
        if gpus:
            raise InvalidInput(f"Only gpu-reset takes GPUs; a {spec.name} is for the whole node.")
        return ()
    if gpus == "all":
        return ()
    named = gpus.split(",") if isinstance(gpus, str) else gpus or ()
    return spec.choose_gpus(node, [str(name).strip() for name in named])
