"""The first release knows of no approval, no wait and no burn-in, so it must resume none."""

import pytest

import opskit
from opskit.remediation import abort, resume, review
from opskit.remediation.engine.records import find
from opskit.sandbox.process import until
from tests.support.faults import kill
from tests.upgrade.first_release import check_out, run_in

pytestmark = pytest.mark.e2e


def test_it_starts_nothing_that_awaits_approval_and_evicts_no_job_that_is_waited_for(bed, tmp_path):
    nodes, doomed = [bed.node() for _ in range(5)], bed.connect(lease=1)
    job = bed.pod(nodes[2], 8, labels={"job-name": "train"})
    asking = bed.connect(lease=1, sections={"approval": {"kinds": ["reboot"]}})
    waiting = opskit.plan(doomed, "reboot", nodes[2], reason="x", jobs="wait").start()
    requests = [
        opskit.plan(asking, "reboot", nodes[0], reason="x").start().record.id,
        opskit.plan_rollout(asking, "reboot", nodes[1:2], reason="x").start().record.id,
    ]
    until(lambda: bed.cordoned(nodes[2]))
    for each in (asking, doomed):
        kill(each)
    cluster = bed.connect()
    gated = opskit.plan(cluster, "reboot", nodes[3], reason="x", burn_in="dcgm").submit()
    until(lambda: "awaiting approval" not in set(opskit.actions(cluster)["state"]))
    (release := tmp_path / "release").mkdir()
    orders = [[id] for id in (*requests, waiting.record.id, gated.id)]
    *answers, _ = run_in(check_out(release), bed, [*orders, ["reboot", nodes[4], {}, 0]])
    assert ["Upgrade opskit" in each.get("error", "") for each in answers] == [True] * 4
    assert [bed.signals(node) for node in nodes] == [0, 0, 0, 0, 1]
    assert [bed.cordoned(node) for node in nodes[:2]] == [False, False]
    assert "deletionTimestamp" not in bed.admin.get("Pod", job)["metadata"]
    # What it wrote on the way has lost nothing.
    assert find(cluster, waiting.record.id).options.policy.jobs == "wait"
    assert abort(cluster, waiting.record.id).state == "cancelled"
    second = bed.connect(bed.user("reader", "operator"))
    for id in requests:
        review(second, id).approve()
        assert resume(cluster, id).result().state == "succeeded"
