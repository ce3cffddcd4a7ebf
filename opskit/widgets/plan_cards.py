"""How a plan, and an action in progress, look."""

from collections.abc import Mapping
from typing import Any

from opskit.cluster.base import Cluster
from opskit.model.journal import Journal, Rollout, State, StepRecord
from opskit.remediation import Plan, RolloutPlan, Running
from opskit.remediation.engine.blocker import OVERRIDES
from opskit.remediation.history import nodes_table
from opskit.support.text import count
from opskit.widgets.elements import (
    Child,
    Element,
    button,
    checkbox,
    field,
    h,
    listing,
    notice,
    tone_of,
)

_LAST = {"succeeded": 1, "waiting": 2, "not begun": 2}


def phrase(nodes: list[str]) -> str:
    """What the user types to confirm."""
    return nodes[0] if len(nodes) == 1 else count(len(nodes), "node")


def python_call(kind: str, nodes: list[str], options: Mapping[str, Any]) -> str:
    function, target = ("plan", nodes[0]) if len(nodes) == 1 else ("plan_rollout", nodes)
    extra = "".join(f", {name}={value!r}" for name, value in options.items())
    return f'opskit.{function}(cluster, {kind!r}, {target!r}, reason="..."{extra}).run()'


def plan_card(
    plan: Plan | RolloutPlan, label: str, nodes: list[str], context: str, call: str
) -> Element:
    what = f"{label} {phrase(nodes)}"
    final = [blocker for blocker in plan.blockers if not blocker.overridable]
    codes = dict.fromkeys(blocker.code for blocker in plan.blockers if blocker.overridable)
    form = [
        *(h("", checkbox(f"Override: {OVERRIDES[code]}", f"override:{code}")) for code in codes),
        h(
            ".row",
            field("Reason", "reason", hint="Ticket and cause, for the journal"),
            field(f"Type {phrase(nodes)}", "typed"),
        ),
    ]
    why_not = "This plan is blocked; see above." if final else ""
    return h(
        ".card",
        h("p.headline", f"{what} in {context}?"),
        h("p", plan.cost),
        *(_single(plan) if isinstance(plan, Plan) else _rolling(plan)),
        h("p.muted", f"Route {plan.route}: {plan.route_reason}.") if plan.route else None,
        *(h("p.warn", note) for note in plan.notes),
        *(notice("bad", blocker.message) for blocker in plan.blockers),
        h(".view", *form, data_key="form") if not final else None,
        h(
            ".row",
            button(f"Confirm: {what}", "confirm", plan.id, style="danger", why_not=why_not),
            button("Discard", "discard"),
            h("span.muted", why_not or "Nothing has been changed yet."),
            data_key="buttons",
        ),
        h("details", h("summary", "The same in Python"), h("pre", call), data_key="python"),
        data_key=plan.id,
    )


def _single(plan: Plan) -> list[Child]:
    return [
        listing(plan.pods),
        h("ol.plan", *(h("li", title) for title in plan.steps)),
    ]


def _rolling(plan: RolloutPlan) -> list[Child]:
    how = "One canary, then waves within the budget. It stops at the first failure."
    return [listing(plan.nodes, most=len(plan.nodes)), h("p.muted", how)]


def progress_card(running: Running[Any], label: str, cluster: Cluster) -> Element:
    record: Journal | Rollout = running.record
    single = isinstance(record, Journal)
    target = record.node.name if isinstance(record, Journal) else count(len(record.nodes), "node")
    interruption = ""
    if running.done:
        try:
            running.wait()
        except Exception as error:
            interruption = str(error)
    state = "interrupted" if interruption else str(record.state)
    # A running rollout's own message is as old as its wave, and its table is not.
    message = "" if not single and record.state is State.RUNNING else record.message
    stop = button("Cancel" if single else "Pause", "cancel", record.id)
    lifeline = "If this kernel dies it stops where it is, and anyone can resume it."
    return h(
        ".card",
        h(
            ".row",
            h("span.headline", f"{label} {target}"),
            h(f"span.chip.{tone_of('state', state) or 'bad'}", state),
            h("span.muted.grow", record.id),
            button("Dismiss", "dismiss", record.id) if running.done else stop,
        ),
        h("ol.steps", *map(_step, record.steps))
        if isinstance(record, Journal)
        else rollout_listing(cluster, record),
        notice("bad", interruption) or notice(tone_of("state", state), message),
        h("p.muted", lifeline) if record.state is State.RUNNING and not running.done else None,
        data_key=f"run {record.id}",
    )


def _step(step: StepRecord) -> Element:
    tone = "bad" if step.failed else "good" if step.finished else "busy" if step.started else "idle"
    note = step.note and not step.failed and h("span.muted", f" · {step.note}")
    return h(f"li.{tone}", step.title, note or None)


def rollout_listing(cluster: Cluster, rollout: Rollout) -> Child:
    """What needs a look comes first, since a long list is cut."""
    table = nodes_table(cluster, rollout, fresh=False)
    table = table.sort_values(
        "state", key=lambda states: states.map(_LAST).fillna(0), kind="stable"
    )
    tally = ", ".join(
        f"{n} {state}" for state, n in table["state"].value_counts(sort=False).items()
    )
    shown = listing(table[["node", "state", "started", "finished", "why"]], most=12)
    return h("", h("p", tally), shown)
