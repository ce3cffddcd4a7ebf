"""Work may go on days later, or under other settings. So it refuses before harm then too."""

import contextlib

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionRefused, InvalidInput
from opskit.model.journal import Journal, State
from opskit.model.node import Node
from opskit.remediation.assessment import Assessment, assess
from opskit.remediation.catalog import Catalog
from opskit.remediation.cost import Cost
from opskit.remediation.engine.approval import why_unapproved
from opskit.remediation.engine.blocker import Blocker, Code, Consent, refuse
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.driver import every_step
from opskit.remediation.engine.occupancy import workload
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.run import Recipe, Run
from opskit.remediation.engine.spec import GATES, LOCK, RECHECK, ActionSpec, Done, Stop
from opskit.remediation.steps.protect import PROTECT
from opskit.support.text import name_list

# The steps look for the rest themselves, and know which of it is the action's own doing.
_FOUND_TOO_LATE = (
    Code.CIRCUIT_BREAKER,
    Code.CONTROL_PLANE,
    Code.EXCLUDED,
    Code.OTHER_ACTOR,
    Code.RBAC,
    Code.ROUTE,
)
_FOUND_BY_THE_LOCK = (Code.BUDGET, Code.LOCKED)
_OTHER_STEPS = "It would now take other steps than its plan had. Plan again."


def to_resume(cluster: LiveCluster, journal: Journal) -> Recipe:
    """For a person. It raises, and leaves the action open, if that would evict only to stop."""
    spec, route = Catalog(cluster.config).to_resume(journal)
    if journal.step(RECHECK) and not journal.done(LOCK):
        return Recipe(spec, route, recheck)
    found = patiently(cluster, lambda: _in_the_way(cluster, journal, spec))
    if found:
        reasons = "".join(f"- {each.message}\n" for each in found)
        raise ActionRefused(
            f"Will not resume {journal.id}:\n{reasons}It stays open. Resume it once that is "
            "settled, or abort it.",
            (each.code for each in found),
        )
    return Recipe(spec, route)


def to_resume_unattended(cluster: LiveCluster, journal: Journal) -> Recipe:
    """With nobody there to settle anything, what cannot go on ends, and frees its node."""
    catalog = Catalog(cluster.config)
    if not journal.done(LOCK):
        with contextlib.suppress(InvalidInput):  # The check then says so.
            return Recipe(*catalog.to_resume(journal), recheck)
        return Recipe(*catalog.to_abort(journal), recheck)
    return Recipe(*catalog.to_resume(journal), _recheck_midway)


def recheck(run: Run) -> Done:
    """Before the lock: all that a plan checks, under the settings of whoever carries it out."""
    journal = run.journal
    cluster = run.cluster
    if journal.kind not in Catalog(cluster.config).to_carry_out:
        message = f"The settings of {cluster.identity} have no action {journal.kind!r}."
        raise Stop(message, State.REFUSED)
    now = assess(cluster, run.spec, run.planned_node(), journal.options, user=journal.user)
    found = [b for b in run.consent.not_waived(now.objections) if b.code not in _FOUND_BY_THE_LOCK]
    if journal.details.detached and Code.BUDGET in journal.options.overrides:
        found.append(Blocker(Code.STALE, "A runner never exceeds a budget."))
    if why := why_unapproved(cluster, journal, run.spec, Cost.of(cluster.config, [now]).gpus):
        found.append(Blocker(Code.STALE, why))
    refuse(f"{journal.kind} {journal.node.name}", [*found, *_changes(run, now)])
    return Done()


def _changes(run: Run, now: Assessment) -> list[Blocker]:
    journal = run.journal
    planned = [step.name for step in journal.steps if step.name not in GATES]
    if planned != [step.name for step in every_step(now.steps)] or not run.spec.route(
        journal.options.route
    ):
        return [Blocker(Code.STALE, _OTHER_STEPS)]
    known = {pod.uid for pod in journal.pods}
    new = [p.key for p in now.leaving if p.uid not in known and workload(run.config, p)]
    message = f"Since the plan was made, {name_list(new)} arrived. Plan again."
    return [Blocker(Code.STALE, message)] if new else []


def _recheck_midway(run: Run) -> Done:
    if not _has_the_steps_of_its_kind(run):
        raise Stop(_OTHER_STEPS, State.REFUSED, keep_cordon=True)
    if found := _in_the_way(run.cluster, run.journal, run.spec):
        message = f"Stopped when it was taken over. {found[0].message}"
        raise Stop(message, State.BLOCKED, keep_cordon=bool(run.journal.evicted))
    return Done()


def _has_the_steps_of_its_kind(run: Run) -> bool:
    """In their order, with none passed over. Each guards the next, as the drain does the signal."""
    journal = run.journal
    draft = Draft(run.cluster, Node(), run.spec, journal.options, journal.user)
    known = run.spec.steps_by(run.route)
    # The first release protected only Karpenter's nodes.
    needed = (s for s in known if s is not PROTECT and (s.when is None or s.when(draft)))
    names = {*(step.name for step in needed), *(step.name for step in journal.steps)}
    listed = [step.name for step in journal.steps if any(step.name == each.name for each in known)]
    is_whole = listed == [step.name for step in known if step.name in names]
    return is_whole and not any(step.failed for step in journal.steps)


def _in_the_way(cluster: LiveCluster, journal: Journal, spec: ActionSpec) -> list[Blocker]:
    """Asked only while pods are still to be evicted."""
    route = spec.route(journal.options.route)
    listed = [step for step in spec.steps_by(route) if journal.step(step.name)] if route else []
    will_evict = any(step.fates and not journal.done(step.name) for step in listed)
    if not will_evict or journal.outcome is not None or journal.stop_requested_by:
        return []
    node = spec.subject.read(cluster.api, journal.node.name)
    planned = journal.node
    if node is None or (node.uid, node.boot_id) != (planned.uid, planned.boot_id):
        return []  # Its next step ends it.
    objections = assess(cluster, spec, node, journal.options, user=journal.user).objections
    found = Consent.stored_in(journal).not_waived(objections)
    return [each for each in found if each.code in _FOUND_TOO_LATE]
