"""Commands that change a cluster. An action exits with 0 only if it succeeded or was detached."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import opskit
from opskit.cli.options import Context, Kubeconfig, Yes
from opskit.cli.output import say
from opskit.errors import ActionFailed, ActionRefused, InvalidInput, OpskitError
from opskit.support.text import count

if TYPE_CHECKING:
    from opskit.remediation import Plan, RolloutPlan, Running

app = typer.Typer()
KINDS = "cordon, uncordon, drain, migrate, gpu-reset, reboot, terminate, burn-in, or your own"
Detach = Annotated[bool, Option("--detach", help="Leave it to `opskit runner`, and return.")]


def _confirm(phrase: str, cluster: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise ActionRefused("Nothing was changed: there is no terminal to ask. Add --yes to act.")
    question = f'Type "{phrase}" to go on in {cluster}'
    if typer.prompt(question, default="", show_default=False).strip() != phrase:
        raise ActionRefused("Nothing was changed.")


def _progress() -> Callable[[Any], None]:
    """Prints each step and each note once."""
    said: set[str] = set()

    def tell(record: Any) -> None:
        steps = [step for step in getattr(record, "steps", ()) if step.started]
        lines = [f"{step.title}: {step.note}" if step.note else step.title for step in steps]
        if not steps and record.state == "running":  # An ending is printed afterwards.
            lines = [record.message]
        for line in lines:
            if line and line not in said:
                said.add(line)
                say(f"  {line}")

    return tell


@app.command()
def act(
    kind: Annotated[str, Argument(help=KINDS)],
    reason: Annotated[str, Option(help="Why, for the journal.")],
    nodes: Annotated[
        list[str] | None, Argument(metavar="NODE...", help="Several make a rollout.")
    ] = None,
    selector: Annotated[
        str | None, Option("--selector", "-l", help="Roll out over these nodes.")
    ] = None,
    gpus: Annotated[str | None, Option(help='For gpu-reset: UUIDs or PCI ids, or "all".')] = None,
    route: Annotated[str | None, Option(help="How to carry it out, such as manual.")] = None,
    override: Annotated[list[str] | None, Option(help="Lift a guard that the plan names.")] = None,
    reserve: Annotated[bool, Option("--reserve", help="Reserve room before evicting.")] = False,
    drain_timeout: Annotated[float | None, Option(help="In seconds.")] = None,
    jobs: Annotated[
        str | None, Option(help='"wait" for running jobs to finish, or "evict" all of them.')
    ] = None,
    deadline: Annotated[str | None, Option(help="How long to wait, such as 6h.")] = None,
    max_failures: Annotated[int, Option(min=0, help="Nodes that may fail before it stops.")] = 0,
    window: Annotated[
        list[str] | None, Option(help='When nodes may begin: "Mon-Fri 22:00-06:00 Europe/Berlin".')
    ] = None,
    accept_reboots: Annotated[
        bool, Option("--accept-reboots", help="A reboot by someone else counts, once verified.")
    ] = False,
    burn_in: Annotated[str | None, Option(help="A test to pass before the uncordon.")] = None,
    peer: Annotated[str | None, Option(help="A good node to run that test with.")] = None,
    detach: Detach = False,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the plan for an action on nodes, ask, and run it."""
    if bool(nodes) == (selector is not None):
        raise InvalidInput("Name one or more nodes, or give --selector, but not both.")
    cluster = opskit.connect(kubeconfig, context)
    options: dict[str, Any] = {"reason": reason, "gpus": gpus, "route": route, "reserve": reserve}
    options |= {"overrides": override or (), "drain_timeout": drain_timeout}
    options |= {"jobs": jobs, "deadline": deadline, "burn_in": burn_in, "peer": peer}
    rolling = {"max_failures": max_failures, "window": window, "accept_reboots": accept_reboots}
    if nodes and len(nodes) == 1 and not any(rolling.values()):
        _run(opskit.plan(cluster, kind, nodes[0], detach=detach, **options), nodes[0], detach, yes)
        return
    options |= rolling | {"selector": selector, "detach": detach}
    rollout = opskit.plan_rollout(cluster, kind, nodes or None, **options)
    _run(rollout, count(len(rollout.nodes), "node"), detach, yes)


def _run(plan: "Plan | RolloutPlan", phrase: str, is_detached: bool, yes: bool) -> None:
    say(repr(plan))
    if plan.blockers:
        raise ActionRefused("The plan is blocked, and nothing was changed. See above.")
    _confirm(phrase, plan.cluster, yes)
    if is_detached:
        say(repr(plan.run()))
        say(f"Follow it with `opskit actions {plan.id}`. `opskit abort {plan.id}` stops it.")
        return
    is_rollout = isinstance(plan, opskit.remediation.RolloutPlan)
    does = "pauses" if is_rollout else "stops"
    say(f"Ctrl-C {does} it. If this process dies, run `opskit resume {plan.id}`, or abort it.")
    _see_through(plan.start(_progress()))


def _see_through(running: "Running[Any]") -> None:
    from opskit.cli.one_action import how_to_retry
    from opskit.model.journal import Rollout

    id = running.record.id
    try:
        say(repr(running.result()))
    except KeyboardInterrupt:  # The second, since `result` takes the first as a cancel.
        left = "may be left locked, cordoned or tainted"
        say(
            f"{id} is still open, and its nodes {left}. Run `opskit abort {id}`, or resume it.",
            sys.stderr,
        )
        raise
    except ActionFailed as error:
        if running.record.open or not isinstance(running.record, Rollout):
            raise
        raise ActionFailed(f"{error}\n{how_to_retry(id)}") from None


@app.command()
def retry(
    id: Annotated[str, Argument(help="Of a rollout that has ended.")],
    override: Annotated[list[str] | None, Option(help="Lift a guard that the plan names.")] = None,
    detach: Annotated[bool | None, Option(help="By default, as the rollout was.")] = None,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Roll out again, on the same terms, over the nodes that a rollout left undone."""
    plan = opskit.remediation.plan_retry(opskit.connect(kubeconfig, context), id, detach=detach)
    plan = plan.confirmed(plan.reason, override or ())
    _run(plan, count(len(plan.nodes), "node"), plan.detached, yes)


@app.command()
def approve(
    id: Annotated[str, Argument(help="From `opskit actions`.")],
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what someone else has asked to do, ask, and approve it. To refuse, abort it."""
    cluster = opskit.connect(kubeconfig, context)
    request = opskit.remediation.review(cluster, id)
    if not request.why_not:
        say(repr(request))
        _confirm("approve", cluster.name, yes)
    request.approve()
    say(f"Approved. Follow it with `opskit actions {id}`.")


@app.command()
def pause(
    id: Annotated[str, Argument(help="Of a rollout.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Let a rollout finish the nodes that it has begun, and begin no more until it is resumed."""
    cluster = opskit.connect(kubeconfig, context)
    opskit.remediation.pause(cluster, id)
    state = next(s.state for s in opskit.remediation.statuses(cluster, ids=[id]) if s.id == id)
    if state == "paused":
        say("It is paused.")
    elif state in ("stalled", "submitted"):
        say(f"It will begin no more nodes, but nobody runs it now. See `opskit actions {id}`.")
    else:
        say(f"It has been asked to pause. `opskit actions {id}` shows when it has.")


@app.command()
def resume(
    id: Annotated[str | None, Argument(help="From `opskit actions`.")] = None,
    everything: Annotated[bool, Option("--all", help="Every one whose runner has died.")] = False,
    detach: Detach = False,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Carry on with an action that has no live runner, or with a paused rollout."""
    from opskit.cluster.live import live
    from opskit.remediation import recovery
    from opskit.remediation.engine.records import find

    if bool(id) == everything:
        raise InvalidInput("Give an action's id, or --all. `opskit actions` lists them.")
    cluster = opskit.connect(kubeconfig, context)
    records = [find(live(cluster), id)] if id else recovery.unfinished(cluster)
    left_out = recovery.unreadable(cluster) if everything else []
    for why in left_out:
        say(f"Left out: {why}")
    if not records:
        return say("No other action is unfinished." if left_out else "No action is unfinished.")
    for record in records:
        say(recovery.describe(cluster, record.id))
    for note in recovery.before_binding(cluster):
        say(f"Note: {note}")
    _confirm("resume", cluster.name, yes)

    def finish(id: str) -> bool:
        try:
            _see_through(recovery.resume(cluster, id, _progress(), detach=detach))
        except OpskitError as error:
            say(f"Error: {error}", sys.stderr)
            return False
        return True

    if any(record.runner for record in records):
        say("Waiting for heartbeats to lapse.")
    if len(records) == 1:  # On this thread, where Ctrl-C cancels.
        raise typer.Exit(int(not finish(records[0].id)))
    with ThreadPoolExecutor(len(records)) as pool:
        raise typer.Exit(int(not all(list(pool.map(finish, (record.id for record in records))))))


@app.command()
def abort(
    id: Annotated[str, Argument(help="From `opskit actions`.")],
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """End an open action or rollout, and undo what can safely be undone."""
    from opskit.remediation import recovery

    cluster = opskit.connect(kubeconfig, context)
    say(recovery.describe(cluster, id))
    _confirm("abort", cluster.name, yes)
    say("Waiting for any runner to stop, or for its heartbeat to lapse.")
    say(repr(recovery.abort(cluster, id)))


@app.command()
def prune(
    days: Annotated[
        int, Option(min=0, max=36500, help="Keep what finished in these last days.")
    ] = 90,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Delete the journals of actions that finished long ago."""
    from opskit.remediation import history

    cluster = opskit.connect(kubeconfig, context)
    age = timedelta(days)
    due = history.prune(cluster, age, dry_run=True)
    say(f"Older than {count(days, 'day')} in {cluster.name}: {count(len(due), 'journal')}.")
    if due:
        _confirm("prune", cluster.name, yes)
        say(f"Deleted {count(len(history.prune(cluster, age)), 'journal')}.")
