"""A resume may come days later, or with other settings. So it refuses before harm too."""

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionRefused
from opskit.model.journal import Journal
from opskit.remediation.assessment import assess
from opskit.remediation.catalog import Catalog
from opskit.remediation.engine.blocker import Code, Consent
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.spec import ActionSpec, Route

# The steps look for the rest themselves, and know which of it is the action's own doing.
_FOUND_TOO_LATE = (
    Code.CIRCUIT_BREAKER,
    Code.CONTROL_PLANE,
    Code.EXCLUDED,
    Code.OTHER_ACTOR,
    Code.RBAC,
    Code.ROUTE,
)


def to_resume(cluster: LiveCluster, journal: Journal) -> tuple[ActionSpec, Route]:
    """What its steps do. Raises, and leaves it open, if it would evict pods only to stop."""
    spec, route = Catalog(cluster.config).to_resume(journal)
    listed = (step for step in spec.steps_by(route) if journal.step(step.name))
    will_evict = any(step.fates and not journal.done(step.name) for step in listed)
    if will_evict and journal.outcome is None and not journal.stop_requested_by:
        patiently(cluster, lambda: _check(cluster, journal, spec))
    return spec, route


def _check(cluster: LiveCluster, journal: Journal, spec: ActionSpec) -> None:
    node, planned = spec.subject.read(cluster.api, journal.node.name), journal.node
    if node is None or (node.uid, node.boot_id) != (planned.uid, planned.boot_id):
        return  # Its next step ends it.
    objections = assess(cluster, spec, node, journal.options).objections
    standing = Consent.stored_in(journal).standing(objections)
    if found := [each for each in standing if each.code in _FOUND_TOO_LATE]:
        reasons = "".join(f"- {each.message}\n" for each in found)
        raise ActionRefused(
            f"Will not resume {journal.id}:\n{reasons}It stays open. Resume it once that is "
            "settled, or abort it.",
            (each.code for each in found),
        )
