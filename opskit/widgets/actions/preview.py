"""How a plan reads: what is lost, then what stands in the way, then what would be done."""

from collections.abc import Iterator, Sequence

from opskit.remediation import Blocker, Plan, RolloutPlan
from opskit.support.frames import texts
from opskit.support.text import count, name_list
from opskit.widgets.kit.controls import checkbox
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    at_most,
    fold,
    h,
    listing,
    notice,
    state,
    with_code,
)
from opskit.widgets.kit.links import node_link, node_links

OVERRIDE = "override "
"""Begins the name of an override's box."""
_MOST_NOTES = 5
_MOST_OF_A_SORT = 3


def preview(plan: Plan | RolloutPlan) -> Iterator[Child]:
    single = isinstance(plan, Plan)
    if isinstance(plan, Plan):
        loses = any(~plan.pods["fate"].isin(("stay", "wait")))
    else:
        loses = any(plan.nodes["pods"])
    yield notice(Tone.WARN if loses else Tone.IDLE, h("strong", plan.cost))
    yield from _blockers(plan.blockers)
    notes = [h("p.warn", *with_code(note)) for note in plan.notes]
    yield bool(plan.terms) and h("ul.terms", *(h("li", *with_code(each)) for each in plan.terms))
    yield from at_most(_MOST_NOTES, notes, "note")
    yield from _one_node(plan) if isinstance(plan, Plan) else _rollout(plan)
    if plan.route:
        yield h("p" + ".muted" * single, f"Route: {plan.route} ({plan.route_reason}).")


def _blockers(blockers: Sequence[Blocker]) -> Iterator[Child]:
    """Those that nothing lifts come first. An override is offered only if it would be enough."""
    hopeless = not all(blocker.overridable for blocker in blockers)
    by_code: dict[str, list[Blocker]] = {}
    for blocker in sorted(blockers, key=lambda each: each.overridable):
        by_code.setdefault(blocker.code, []).append(blocker)
    for code, alike in by_code.items():
        messages = list(dict.fromkeys(each.message for each in alike))
        yield notice(Tone.BAD, "\n".join(messages[:_MOST_OF_A_SORT]))
        if rest := messages[_MOST_OF_A_SORT:]:
            yield fold(code, f"{len(rest):,} more like these", *(h("p", each) for each in rest))
        if not hopeless:
            # A tick holds only for the words that it was put under.
            key = f"{code} {hash(tuple(messages))}"
            yield checkbox(f"Override: {alike[0].override}", OVERRIDE + code, key=key)


def _one_node(plan: Plan) -> Iterator[Child]:
    def table(pods: list[dict[str, str]]) -> Child:
        rows = (
            (
                p["pod"],
                state(p["fate"]),
                p["gpus"],
                "See above" if p["fate"] == "blocked" else p["why"],
            )
            for p in pods
        )
        return listing(("Pod", "Fate", "GPUs", "Why"), rows, most=6)

    pods = texts(plan.pods)
    staying = [pod for pod in pods if pod["fate"] == "stay"]
    yield table([pod for pod in pods if pod["fate"] != "stay"])
    yield bool(staying) and fold(
        "staying", f"Staying: {count(len(staying), 'pod')}", table(staying)
    )
    yield h("ol.plan", *(h("li", title) for title in plan.steps))


def _rollout(plan: RolloutPlan) -> Iterator[Child]:
    forecast = plan.forecast
    costly = (each for each in texts(plan.nodes) if {each["pods"], each["awaited"]} != {"0"})
    yield listing(("Node", "Cost"), ((node_link(n["node"]), n["cost"]) for n in costly), most=6)
    yield h("p", h("strong", forecast.summary), f" {forecast.duration}")
    waves = (
        (f"Wave {number}" if number else "Canary", node_links(wave, 8))
        for number, wave in enumerate(forecast.waves)
    )
    yield listing(("Turn", "Nodes"), waves, most=6)
    yield bool(forecast.budgets) and h("p", f"Budgets: {name_list(forecast.budgets, 4)}.")
    if len(forecast.budgets) > 4:
        yield fold("budgets", "Every budget", *(h("p", each) for each in forecast.budgets))
