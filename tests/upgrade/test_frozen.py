"""What the first release left half done is finished, or undone, by this one."""

import pytest

from opskit.remediation import abort, resume
from opskit.sandbox import manifests as m
from tests.upgrade.frozen import SWITCH, thaw


def assert_back_in_service(bed, node):
    meta = bed.get(node)["metadata"]
    assert (bed.cordoned(node), bed.lease(node), meta.get("annotations", {})) == (False, None, {})
    assert meta["labels"].get(SWITCH, "true") == "true"


def test_its_overrides_still_hold(bed):
    id, [node] = thaw(bed, "reboot, draining")
    assert len(resume(bed.connect(), id).result().evicted) == 1
    assert bed.signals(node) == 1
    assert_back_in_service(bed, node)


def test_its_intent_is_not_sent_again(bed):
    id, [node] = thaw(bed, "reboot, intended")
    assert "will not be sent again" in resume(bed.connect(reboot=0.3), id).wait().message
    assert bed.signals(node) == 0
    assert_back_in_service(bed, node)


def test_its_signal_is_verified(bed):
    id, [node] = thaw(bed, "reboot, signalled")
    cluster = bed.connect()
    bed.admin.set_conditions(node, m.condition("Ready", "True"), nodeInfo={"bootID": "new"})
    assert resume(cluster, id).result().message.startswith("Verified. New boot ID")
    assert bed.signals(node) == 0
    assert_back_in_service(bed, node)


@pytest.mark.parametrize("how", ["resumed", "aborted"])
def test_the_services_that_it_stopped_come_back(bed, how):
    id, [node] = thaw(bed, "gpu-reset, services off")
    assert bed.get(node)["metadata"]["labels"][SWITCH] == "false"
    ended = resume(bed.connect(), id).wait() if how == "resumed" else abort(bed.connect(), id)
    assert ended.state == ("succeeded" if how == "resumed" else "cancelled")
    assert_back_in_service(bed, node)


def test_its_rollout_goes_on_from_where_it_stopped(bed):
    id, nodes = thaw(bed, "rollout, in its second node")
    assert resume(bed.connect(), id).result().message == "3 of 3 nodes done."
    assert sorted(map(bed.signals, nodes)) == [0, 1, 1]
    for node in nodes:
        assert_back_in_service(bed, node)
