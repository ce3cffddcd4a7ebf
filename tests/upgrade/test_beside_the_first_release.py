"""A team upgrades one laptop at a time."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import opskit
from opskit.errors import ActionRefused
from opskit.remediation import resume
from opskit.remediation.engine.records import find
from opskit.sandbox import manifests as m
from opskit.sandbox.stories.claims import claim
from tests.remediation.test_crashes import CASES, crash, hardware_steps, prepare
from tests.support.bed import LOCKS
from tests.upgrade.first_release import check_out, run_in

pytestmark = pytest.mark.soak
WITH_A_SIGNAL = ["reboot", "reboot by janitor", "reboot under karpenter", "terminate", "gpu-reset"]
UNKNOWN = "will not be sent again"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return check_out(tmp_path_factory.mktemp("release"))


def finish(bed, id):
    """With short deadlines if a signal was intended and never sent."""
    record = find(patient := bed.connect(poll=0.3), id)
    lost = getattr(record, "signal", None) and not was_sent(bed, record)
    cluster = bed.connect(reboot=0.3, terminate=0.3) if lost else patient
    while record.open:
        with contextlib.suppress(ActionRefused):  # A last heartbeat may still have been in flight.
            record = resume(cluster, id).wait()
    assert UNKNOWN in record.message if lost else record.state == "succeeded", record
    return record


def was_sent(bed, journal):
    objects = (("RebootNode", journal.id), ("Job", f"{LOCKS}/{journal.id}"))
    asked = any(bed.admin.get(*each) for each in objects)
    return asked or bed.signals(journal.node.name) or journal.options.route == "karpenter"


@pytest.mark.parametrize("case", CASES)
def test_what_it_left_after_any_write_is_finished(bed, release, case):
    kind, options = CASES[case]
    [whole] = run_in(release, bed, [[kind, prepare(bed, case), options, 0]])
    orders = [[kind, prepare(bed, case), options, n] for n in range(1, whole["writes"])]
    ids = [answer["id"] for answer in run_in(release, bed, orders)]
    with ThreadPoolExecutor(8) as pool:
        journals = list(pool.map(lambda id: finish(bed, id), ids))
    assert len(journals) > 5
    for journal in journals:
        name, node = journal.node.name, bed.get(journal.node.name)
        assert bed.signals(name) <= 1
        assert journal.options.route == "janitor" or bed.lease(name) is None
        if node and kind in ("reboot", "gpu-reset", "uncordon"):
            assert (bed.cordoned(name), node["metadata"].get("annotations", {})) == (False, {})
            assert "false" not in node["metadata"]["labels"].values()


@pytest.mark.parametrize("writes", [2, 12, 25, 32])
def test_a_rollout_that_it_left_is_finished(bed, release, writes):
    nodes = [prepare(bed, "reboot") for _ in range(3)]
    [answer] = run_in(release, bed, [["reboot", nodes, {}, writes]], guards={"fleet_budget": 1})
    assert find(bed.connect(), answer["id"]).open
    assert finish(bed, answer["id"]).message.startswith("3 of 3 nodes done.")
    assert [(bed.signals(node), bed.cordoned(node)) for node in nodes] == [(1, False)] * 3


def test_it_acts_beside_new_journals_and_respects_their_locks(bed, release):
    held, rolled, free, cluster = bed.node(), bed.node(), bed.node(), bed.connect()
    opskit.plan(cluster, "reboot", held, reason="x").submit()
    opskit.plan_rollout(cluster, "cordon", [rolled], reason="x").run()
    lone = bed.admin.create(claim("never-joined", [m.condition("Launched", "True")]))
    opskit.plan(cluster, "end-claim", lone["metadata"]["name"], reason="x").submit()
    orders = [["reboot", held, {}, 0], ["reboot", free, {}, 0], ["uncordon", rolled, {}, 0]]
    refused, *_ = run_in(release, bed, orders)
    assert "is locked by" in refused["error"]
    assert (bed.signals(held), bed.signals(free), bed.cordoned(rolled)) == (0, 1, False)


@pytest.mark.parametrize("case", WITH_A_SIGNAL)
def test_it_never_sends_a_second_signal_for_a_new_journal(bed, release, case):
    _, writes = crash(bed, case, 0, False)
    points = [(number, after) for number in range(2, len(writes)) for after in (False, True)]
    with ThreadPoolExecutor(8) as pool:
        plans = list(pool.map(lambda point: crash(bed, case, *point)[0], points))
    hasty = dict.fromkeys(("reboot", "terminate"), 15)
    answers = run_in(release, bed, [[plan.id] for plan in plans], **hasty)
    assert sum(answer.get("state") == "succeeded" for answer in answers) > len(plans) / 2
    assert {hardware_steps(bed, plan) for plan in plans} <= {0, 1}


def test_it_resumes_a_hub_users_action_and_keeps_the_name(bed, release, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_USER", "sre-1")
    cluster, node = bed.connect(), bed.node()
    opskit.plan(cluster, "cordon", node, reason="x").run()
    id = opskit.plan(cluster, "reboot", bed.node(), reason="x").submit().id
    resumed, _ = run_in(release, bed, [[id], ["uncordon", node, {}, 0]])
    assert (resumed["state"], find(cluster, id).unverified_user) == ("succeeded", "sre-1")
    assert not bed.cordoned(node)
