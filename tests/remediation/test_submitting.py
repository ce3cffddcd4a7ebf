"""One process submits an action, and another claims it."""

import pytest

import opskit
from opskit.errors import ActionFailed, ActionRefused
from opskit.remediation import abort, resume


def submitted(bed):
    node = bed.node()
    bed.pod(node, 8)
    # With this lease, a claim that waited for a heartbeat to lapse would outlast the test.
    return node, opskit.plan(bed.connect(lease=3600), "reboot", node, reason="x").submit()


def test_a_submitted_action_holds_the_node_and_does_nothing_until_it_is_claimed(bed):
    node, journal = submitted(bed)
    other = bed.connect()
    assert list(opskit.actions(other)["state"]) == ["submitted"]
    assert (bed.cordoned(node), len(bed.pods_on(node))) == (False, 1)
    with pytest.raises(ActionRefused, match="is locked by"):
        opskit.plan(other, "cordon", node, reason="x").run()
    assert resume(other, journal.id).result().state == "succeeded"
    assert (bed.signals(node), bed.lease(node)) == (1, None)


def test_a_submitted_action_can_be_aborted(bed):
    node, journal = submitted(bed)
    assert "No pod was evicted" in abort(bed.connect(), journal.id).message
    assert (bed.signals(node), bed.lease(node), bed.cordoned(node)) == (0, None, False)


def test_a_job_that_arrives_before_the_claim_is_not_evicted_unasked(bed):
    node, journal = submitted(bed)
    late = bed.pod(node, 1)
    with pytest.raises(ActionFailed, match=f"{late} arrived after the plan"):
        resume(bed.connect(), journal.id).result()
    assert len(bed.pods_on(node)) == 2
