"""Commands that change a cluster. They exit with 0 only when the action succeeded."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Annotated, Any

import typer
from typer import Argument, Option

import opskit
from opskit.cli.options import Context, Kubeconfig, Yes
from opskit.cli.output import say
from opskit.errors import ActionRefused, InvalidInput, OpskitError
from opskit.support.text import count

app = typer.Typer()
KINDS = "cordon, uncordon, drain, migrate, gpu-reset, reboot, terminate, or one of your own"


def _confirm(phrase: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise ActionRefused("Nothing was changed: there is no terminal to ask. Add --yes to act.")
    if typer.prompt(f'Type "{phrase}" to go on', default="", show_default=False).strip() != phrase:
        raise ActionRefused("Nothing was changed.")


def _progress() -> Callable[[Any], None]:
    """Prints each step and each note once."""
    said: set[str] = set()

    def tell(record: Any) -> None:
        steps = [step for step in getattr(record, "steps", ()) if step.started]
        lines = [f"{s.title}{s.note and ': '}{s.note}" for s in steps] or [record.message]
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
    plan: opskit.remediation.Plan | opskit.remediation.RolloutPlan
    if nodes and len(nodes) == 1:
        plan, phrase = opskit.plan(cluster, kind, nodes[0], **options), nodes[0]
    else:
        plan = opskit.plan_rollout(cluster, kind, nodes or None, selector=selector, **options)
        phrase = count(len(plan.nodes), "node")
    say(repr(plan))
    if plan.blockers:
        raise ActionRefused("The plan is blocked, and nothing was changed. See above.")
    _confirm(phrase, yes)
    say(f"Ctrl-C stops it. If this process dies, run `opskit resume {plan.id}`, or abort it.")
    say(repr(plan.run(_progress())))


@app.command()
def resume(
    id: Annotated[str | None, Argument(help="From `opskit actions`.")] = None,
    everything: Annotated[bool, Option("--all", help="Every one whose runner has died.")] = False,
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
    _confirm("resume", yes)

    def finish(id: str) -> bool:
        try:
            say(repr(recovery.resume(cluster, id, _progress()).result()))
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
    _confirm("abort", yes)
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

    cluster, age = opskit.connect(kubeconfig, context), timedelta(days)
    due = history.prune(cluster, age, dry_run=True)
    say(f"Older than {count(days, 'day')} in {cluster.context}: {count(len(due), 'journal')}.")
    if due:
        _confirm("prune", yes)
        say(f"Deleted {count(len(history.prune(cluster, age)), 'journal')}.")
