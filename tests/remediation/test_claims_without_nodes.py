"""A NodeClaim whose machine never joined is ended as carefully as a node."""

import pytest

import opskit
from opskit.errors import ActionFailed, ActionRefused, NotFound
from opskit.remediation import resume
from opskit.sandbox import manifests as m
from opskit.sandbox.stories.claims import claim


def lone_claim(bed, machine="never-joined"):
    made = bed.admin.create(claim(machine, [m.condition("Launched", "True")]))
    return made["metadata"]["name"]


@pytest.mark.parametrize("kind", ["terminate", "end-claim"])
def test_it_is_planned_locked_and_journalled(bed, kind):
    name, cluster = lone_claim(bed), bed.connect()
    plan = opskit.plan(cluster, kind, name, reason="stuck")
    assert (plan.kind, plan.blockers) == ("end-claim", ())
    assert any("destroys its machine" in note for note in plan.notes)
    journal = plan.submit()
    assert bed.lease(name)
    with pytest.raises(ActionRefused, match="is locked by"):
        opskit.plan(cluster, kind, name, reason="too").run()
    assert resume(cluster, journal.id).result().message == "Verified. The claim is gone."
    assert (bed.admin.get("NodeClaim", name), bed.lease(name)) == (None, None)
    assert opskit.actions(cluster)[["kind", "node"]].values.tolist() == [["end-claim", name]]


def test_a_claim_that_has_a_node_is_refused(bed):
    node = bed.claimed_node()
    (blocker,) = opskit.plan(bed.connect(), "terminate", f"h100-{node}").blockers
    assert f"is the claim of {node}. Terminate that node" in blocker.message


def test_a_machine_that_joins_at_the_last_moment_is_spared(bed):
    name, cluster = lone_claim(bed, "late"), bed.connect()
    journal = opskit.plan(cluster, "end-claim", name, reason="stuck").submit()
    bed.admin.create(m.node("late"))
    with pytest.raises(ActionFailed, match=r"refused.*is the claim of late"):
        resume(cluster, journal.id).result()
    assert "deletionTimestamp" not in bed.admin.get("NodeClaim", name)["metadata"]


def test_no_other_kind_takes_a_claims_name(bed):
    with pytest.raises(NotFound):
        opskit.plan(bed.connect(), "reboot", lone_claim(bed))
