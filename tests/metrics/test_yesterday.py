"""A job of which only Prometheus knows anything."""

import subprocess
import sys

import numpy as np
import pytest

import opskit
from opskit.errors import ApiError, InvalidInput, NotFound
from opskit.metrics.series import moment
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.exporters import XID
from opskit.sandbox.simulated.gpus import Training, Trouble
from tests.support.incidents import answer
from tests.support.objects import rows
from tests.support.past import DAY, DIED, HOUR, INDEX, MINUTE

NODES = ["n0", "n1", "n2"]
SITES = {
    "the usual charts": {},
    "new host label, honoured pods": {"host_label": "hostname", "honor_labels": True},
    "new host label": {"host_label": "hostname"},
    "honoured pods": {"honor_labels": True},
    "no NODE_NAME, no pods": {"sets_node_name": False, "maps_pods": False},
    "kube-state-metrics not honoured": {"honor_kube_labels": False},
}


def evidence(found, node):
    return found.suspects.set_index("node").evidence.get(node, "")


@pytest.mark.parametrize("site", SITES.values(), ids=SITES)
def test_the_new_xid_is_blamed_and_the_old_one_cleared(past, site):
    nodes = [past.bed.node() for _ in range(3)]
    past.scrape(**site)
    past.died(nodes, {(0, 2): past.xid((-28 * HOUR, 79)), (1, 6): past.xid((DIED - 50, 79))})
    found = past.why()
    assert answer(found) == ("node", nodes[1], [nodes[1]])
    assert "XID 79 (GPU fell off the bus) on GPU 6, which train-1-bcdfg held" in found.summary
    assert "8 h before the first failure. That is too long before" in evidence(found, nodes[0])
    assert (found.next_action, found.gaps) == ("reboot", ())
    placed = rows(found.placement, "rank", "node", "exit", "source")
    assert placed == [(rank, node, "Error", "Prometheus") for rank, node in enumerate(nodes)]


@pytest.mark.e2e
def test_the_command_takes_a_time(past):
    past.scrape((-10 * DAY - HOUR, -10 * DAY + HOUR, 60))
    then = -10 * DAY
    life = {"created": then - 3000, "ended": then, "gone": then + 600}
    past.died(NODES, {(1, 0): past.xid((then - 50, 79))}, **life)
    past.flush()
    settings = past.bed.config({"prometheus": past.settings})
    environment = {"OPSKIT_CONFIG": str(settings), "KUBECONFIG": str(past.bed.sandbox.kubeconfig)}

    def why(*flags):
        command = [sys.executable, "-m", "opskit", "why", f"{past.namespace}/train", *flags]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert "for an older job, give its time with `--at`" in why().stderr
    assert "node. n1 killed it." in why("--at", "9.9d").stdout


@pytest.mark.parametrize(
    "gauge",
    [
        [(-30 * HOUR, 79)],
        [(-28 * HOUR, 79), (DIED - 600, np.nan), (DIED - 60, 79)],
        [(-28 * HOUR, 79), (DIED - 3 * HOUR, np.nan), (DIED - 60, 79)],
    ],
    ids=["since before the first scrape", "after a hole", "after a long hole"],
)
def test_an_old_value_is_no_new_fault(past, gauge):
    """The job begins within the window too, and so starts a new series with the old value."""
    past.died(NODES, {(0, 0): past.xid(*gauge)}, created=DIED - 5 * MINUTE)
    assert answer(past.why()) == ("inconclusive", "n0", [])


@pytest.mark.parametrize(
    ("first", "gauge"),
    [
        (np.nan, [(DIED - 50, 48)]),
        (79, [(DIED - 50, 48)]),
        (48, [(DIED - 900, 0), (DIED - 50, 48)]),
        (0, [(DIED - 50, 48), (DIED + 70, 45)]),
        (0, [(DIED + 70, 48)]),
    ],
    ids=["blank until then", "over a higher code", "again", "overwritten", "after the pod ended"],
)
def test_a_new_code_is_a_new_fault(past, first, gauge):
    past.died(NODES, {(2, 1): past.xid(*gauge, first=first)})
    assert answer(past.why()) == ("node", "n2", ["n2"])


def test_a_45_alone_asks_for_the_kernel_log(past):
    past.died(NODES, {(2, 1): past.xid((DIED, 45))})
    found = past.why()
    assert found.verdict == "inconclusive"
    assert "kernel log of n2: dcgm-exporter keeps only a GPU's last Xid" in found.next_step


def test_an_applications_xid_blames_the_job(past):
    past.died(NODES, {(0, 1): past.xid((DIED - 30, 31))})
    assert answer(past.why()) == ("workload", "n0", [])


@pytest.mark.parametrize(
    ("metric", "first", "changes", "verdict"),
    [
        ("ECC_DBE_VOL_TOTAL", 0, [(DIED - 50, 1), (DIED + 900, 0)], "node"),
        ("UNCORRECTABLE_REMAPPED_ROWS", 3, [(DIED - 50, 4)], "node"),
        ("ROW_REMAP_FAILURE", 0, [(DIED - 50, 1)], "node"),
        ("UNCORRECTABLE_REMAPPED_ROWS", 3, [], "inconclusive"),
        ("ECC_DBE_VOL_TOTAL", 2, [(DIED - 50, 0)], "inconclusive"),
        ("ECC_DBE_VOL_TOTAL", 0, [(DIED - 50, 9223372036854775792), (DIED, 0)], "inconclusive"),
        ("ECC_DBE_VOL_TOTAL", 0, [(DIED - 50, 2147483634)], "inconclusive"),
        ("XID_ERRORS", 0, [(DIED - 50, 140737488355328)], "inconclusive"),
        ("CORRECTABLE_REMAPPED_ROWS", 0, [(DIED - 50, 1)], "inconclusive"),
        ("NVLINK_RECOVERY_ERROR_COUNT_TOTAL", 5, [(DIED - 50, 6)], "inconclusive"),
    ],
)
def test_only_a_real_rise_of_a_counter_counts(past, metric, first, changes, verdict):
    past.died(NODES, {(1, 4): {f"DCGM_FI_DEV_{metric}": past.steps(*changes, first=first)}})
    found = past.why()
    assert (found.verdict, answer(found)[2]) == (verdict, ["n1"] * (verdict == "node"))


@pytest.mark.parametrize(("gpu", "verdict"), [(1, "node"), (6, "inconclusive")])
def test_on_a_shared_node_only_the_jobs_own_gpu_counts(past, gpu, verdict):
    ours = past.pod("train-0-bcdfg", "n0", ended=DIED, reason="Error", gpus=4)
    theirs = past.pod("other-0", "n0", ("Job", "other"), DIED - 4 * HOUR, gone=0, gpus=4)
    past.gpus("n0", ours, theirs, more={gpu: past.xid((DIED - 30, 48))})
    found = past.why()
    assert found.verdict == verdict
    assert ("The job did not hold that GPU." in evidence(found, "n0")) == (verdict != "node")


@pytest.mark.parametrize(("down", "verdict"), [(NODES[:1], "node"), (NODES, "network")])
def test_infiniband_links(past, down, verdict):
    past.died(NODES)
    for node in NODES:
        downed = past.steps(*[(DIED - 70, 8)] * (node in down), first=7)
        past.scrapes.host(
            node, "node_infiniband_link_downed_total", downed, device="mlx5_2", port="1"
        )
    found = past.why()
    assert (found.verdict, answer(found)[2]) == (verdict, down * (verdict == "node"))
    assert "An InfiniBand link went down on mlx5_2/1" in found.summary


def test_a_machine_that_crashed_under_its_pod(past):
    nodes = [past.bed.node() for _ in range(2)]
    for index, (node, reason) in enumerate(zip(nodes, ("Error", "Unknown"), strict=True)):
        pod = past.pod(f"train-{index}-bcdfg", node, ended=DIED + 300 * index, reason=reason)
        past.gpus(node, pod)
        past.scrapes.node(node)
        boots = past.steps(*[(DIED + 280, past.now + DIED + 200)] * index, first=past.now - 9 * DAY)
        past.scrapes.host(node, "node_boot_time_seconds", boots + np.arange(len(boots)) % 2)
    found = past.why()
    assert answer(found) == ("node", nodes[1], nodes[1:])
    assert "has been rebooted or repaired since" in found.next_step
    assert found.next_action == ""


@pytest.mark.parametrize(
    ("metric", "changes"),
    [
        ("XID_ERRORS", [(DIED - 30, 48), (-15 * HOUR, 0)]),
        ("XID_ERRORS", [(DIED - 30, 79)]),
        ("UNCORRECTABLE_REMAPPED_ROWS", [(DIED - 30, 1)]),
    ],
)
def test_a_gpu_that_was_used_since_is_not_repaired_again(past, metric, changes):
    node = past.bed.node()
    ours = past.pod("train-0-bcdfg", node, ended=DIED, reason="Error")
    later = past.pod("other-0", node, ("Job", "other"), -10 * HOUR, gone=1)
    past.gpus(node, ours, later, more={0: {f"DCGM_FI_DEV_{metric}": past.steps(*changes)}})
    found = past.why()
    assert (answer(found)[2], found.next_action) == ([node], "")
    assert "Another pod has since worked on that GPU" in found.next_step


def test_no_reboot_is_asked_for_if_a_later_one_could_not_be_seen(past, monkeypatch):
    node = past.bed.node()
    past.died([node], {(0, 0): past.xid((DIED - 30, 79))})
    cluster = past.connect()
    send = cluster.store.client._send

    def without_the_week(request, deadline):
        given = dict(request.params)
        if request.path == "query_range" and int(given["end"]) - int(given["start"]) > DAY:
            raise ApiError("The query timed out.", 503)
        return send(request, deadline)

    monkeypatch.setattr(cluster.store.client, "_send", without_the_week)
    found = opskit.investigate(cluster, past.namespace, "train")
    assert (answer(found)[2], found.next_action) == ([node], "cordon")


def test_an_xid_that_was_cleared_before_the_job_began(past):
    gauge = past.xid((DIED - 25 * MINUTE, 48), (DIED - 15 * MINUTE, 0))
    past.died(NODES, {(2, 1): gauge}, created=DIED - 6 * MINUTE)
    found = past.why()
    assert found.verdict == "inconclusive"
    assert "It was over before the job began there" in evidence(found, "n2")


@pytest.mark.parametrize("what", ["xid", "not ready"])
def test_what_its_gpus_worked_on_through(past, what):
    nodes = [past.bed.node() for _ in range(3)]
    for index, node in enumerate(nodes):
        pod = past.pod(f"train-{index}-bcdfg", node, ended=DIED + 20 * bool(index), reason="Error")
        gauge = past.xid(*[(DIED - 30 * MINUTE, 94)] * (what == "xid" and index == 2))
        past.gpus(node, pod, more={1: gauge})
        blip = (abs(past.ages - DIED + 25 * MINUTE) < 50) & (what != "xid" and index == 0)
        past.scrapes.node(node, ready=~blip)
    found = past.why()
    assert found.verdict == "inconclusive"
    assert "The job went on working" in " ".join(found.suspects["evidence"])


@pytest.mark.parametrize(("until", "verdict"), [(-10 * HOUR, "inconclusive"), (DIED + 600, "node")])
def test_a_node_that_was_scaled_away_hours_later(past, until, verdict):
    for index, node in enumerate(["away", past.bed.node(), past.bed.node()]):
        pod = past.pod(f"train-{index}-bcdfg", node, ended=DIED + 20 * bool(index), reason="Error")
        past.scrapes.node(node, when=(past.ages < until) | bool(index))
        if index:
            past.gpus(node, pod)
    assert past.why().verdict == verdict


def test_a_node_that_rebooted_once_its_pod_had_gone(past):
    nodes = [past.bed.node() for _ in range(3)]
    for index, node in enumerate(nodes):
        life = {"gone": DIED + 30} if index else {"ended": DIED, "reason": "Error"}
        past.gpus(node, past.pod(f"train-{index}-bcdfg", node, **life))
    boots = past.steps((DIED + 540, past.now + DIED + 480), first=past.now - 9 * DAY)
    past.scrapes.host(nodes[2], "node_boot_time_seconds", boots, nodename=nodes[2])
    assert past.why().verdict == "inconclusive"


@pytest.mark.parametrize(("reason", "state"), [("Error", "Failed"), ("Completed", "Succeeded")])
def test_a_launcher_tells_how_its_job_ended(past, reason, state):
    for index, node in enumerate(NODES):
        past.pod(
            f"train-worker-{index}", node, ("MPIJob", "train"), deleted=DIED + 5, gone=DIED + 70
        )
    owner = ("Job", "train-launcher")
    past.pod("train-launcher-bcdfg", "cpu", owner, ended=DIED, reason=reason, gpus=0)
    span = (past.now + each for each in (DIED - 5 * HOUR, DIED + 600))
    past.scrapes.job(f"{past.namespace}/train-launcher", *span, parent=("MPIJob", "train"))
    listed = opskit.jobs(past.connect(), past.namespace, since="2d")
    assert rows(listed, "job", "state") == [("train", state)]
    assert (past.why().verdict == "not-failed") == (state == "Succeeded")


def test_a_verdict_takes_few_rounds_and_reads_the_faults_first(past, monkeypatch):
    past.died([past.bed.node() for _ in range(2)], {(1, 0): past.xid((DIED - 50, 79))})
    cluster, rounds, lookups = past.connect(), [], []
    gather = cluster.store.client.gather

    def counted(requests, seconds):
        asked = " ".join(str(each.params) for each in requests.values())
        (lookups if "names" in requests else rounds).append(asked)
        return gather(requests, seconds)

    monkeypatch.setattr(cluster.store.client, "gather", counted)
    assert opskit.investigate(cluster, past.namespace, "train").verdict == "node"
    first = [
        min(i for i, asked in enumerate(rounds) if f"_time({name}" in asked)
        for name in (XID, "DCGM_FI_DEV_SM_CLOCK")
    ]
    assert (len(rounds), first[0] < first[1]) == (9, True)  # Three are for its young Nodes.
    # Names are looked up by UTC day, and the job may have died today or yesterday.
    assert len(lookups) == len(set(lookups)) <= 2


def test_another_machine_under_the_same_name_is_not_repaired_for_it(past):
    node = past.bed.node()
    past.scrape((DIED - HOUR, DIED + HOUR, 60)).died([node], {(0, 0): past.xid((DIED - 30, 79))})
    found = past.why()
    assert (answer(found)[2], found.next_action) == ([node], "")
    assert "is already gone" in found.next_step


@pytest.mark.parametrize(
    ("life", "verdict", "says"),
    [
        ({"ended": DIED, "reason": "OOMKilled"}, "workload", "ran out of memory"),
        ({"ended": DIED, "reason": "Error"}, "inconclusive", "exited with an error first"),
        ({"ended": DIED, "reason": "Completed"}, "not-failed", "the job is Succeeded"),
        ({"ended": DIED, "reason": "Error", "status_reason": "Evicted"}, "disruption", "kubelet"),
        ({"deleted": DIED, "disruption": "PreemptionByScheduler"}, "disruption", "preempted"),
        ({"deleted": DIED, "ended": DIED + 9, "reason": "Error"}, "disruption", "was deleted"),
        ({}, "inconclusive", "how they ended is not on record"),
    ],
)
def test_endings(past, life, verdict, says):
    past.pod("train-0-bcdfg", "n0", **life)
    found = past.why()
    assert (found.verdict, says in found.summary) == (verdict, True), found


def test_the_exit_code_on_record_is_an_earlier_runs(past):
    earlier = past.now + DIED - 4 * HOUR, 137, "OOMKilled"
    past.pod("train-0-bcdfg", "n0", ended=DIED, reason="Error", restart=earlier)
    found = past.why()
    assert (found.verdict, list(found.placement["exit"])) == ("inconclusive", ["Error"])


def test_a_deadline_is_known_from_the_job(past):
    past.pod("train-0-bcdfg", "n0", gone=DIED)
    span = (past.now + each for each in (DIED - 5 * HOUR, DIED + 600))
    past.scrapes.job(
        f"{past.namespace}/train", *span, failure=(past.now + DIED, "DeadlineExceeded")
    )
    assert "ran past its deadline" in past.why().summary


def test_pods_that_vanish_after_a_fault(past):
    past.died(NODES, {(1, 0): past.xid((DIED - 100, 79))}, ended=np.inf, gone=DIED)
    assert answer(past.why()) == ("node", "n1", ["n1"])


def test_a_job_that_timed_out_shows_the_rank_that_stopped(past):
    hang = Training(24, trouble=Trouble.STUCK_ON_HOST, ranks=[13], since=5 * HOUR - 640)
    past.died(NODES, training=hang)
    found = past.why()
    assert (answer(found), found.evidence["rank"][0]) == (("hung", "n1", []), 13)


@pytest.mark.parametrize(
    ("owner", "pods", "framework", "ranks"),
    [
        (("Job", "train"), ["train-0-bcdfg", "train-1-hjklm"], "Job", [0, 1]),
        (("Job", "train"), ["train-24567", "train-hjklm"], "Job", [None, None]),
        (("PyTorchJob", "train"), ["train-master-0", "train-worker-0"], "PyTorchJob", [0, 1]),
        (("MPIJob", "train"), ["train-worker-0", "train-worker-1"], "MPIJob", [0, 1]),
        (("Job", "train"), ["train-master-0", "train-worker-0"], "Volcano", [0, 1]),
        (("RayCluster", "train"), ["train-head-bcdfg", "train-a-worker-hjklm"], "Ray", [None] * 2),
        (("StatefulSet", "train"), ["train-0", "train-1"], "StatefulSet", [0, 1]),
    ],
)
def test_frameworks_are_known_without_labels(past, owner, pods, framework, ranks):
    for node, pod in zip(NODES, pods, strict=False):
        past.pod(pod, node, owner, ended=DIED, reason="Error")
    past.pod("train-2-0-bcdfg", "n9", ("Job", "train-2"), ended=DIED, reason="Error")
    cluster = past.connect()
    found = opskit.investigate(cluster, past.namespace, "train")
    assert found.notes[0].startswith(f"{framework}, attempt 1 of 1")
    assert list(found.placement["rank"].astype(object).replace({np.nan: None})) == ranks
    assert opskit.placed_nodes(cluster, past.namespace, "train") == NODES[:2]


def test_a_jobset_by_its_own_name_a_pods_or_a_search(past):
    for replica in range(2):
        job = f"sweep-workers-{replica}"
        past.pod(f"{job}-0-bcdfg", NODES[replica], ("Job", job), ended=DIED, reason="Error")
        span = (past.now + each for each in (DIED - 5 * HOUR, DIED + 600))
        past.scrapes.job(f"{past.namespace}/{job}", *span, parent=("JobSet", "sweep"))
    cluster = past.connect()
    for name in ("sweep", "sweep-workers-1-0-bcdfg"):
        placed = opskit.placement(cluster, past.namespace, name)
        assert rows(placed, "role", "rank", "node") == [("workers", 0, "n0"), ("workers", 1, "n1")]
    assert [each.job for each in opskit.discovery.search(cluster, "sweep")] == [
        f"{past.namespace}/sweep"
    ]


def test_allowed_labels_name_a_job_whose_owner_is_unknown(past):
    past.scrape(allowed_labels=["kueue.x-k8s.io/pod-group-name"])
    labels = {"kueue.x-k8s.io/pod-group-name": "train"}
    past.pod("train-a", "n0", ("Launcher", "x"), ended=DIED, reason="Error", labels=labels)
    assert past.why().notes[0].startswith("Kueue")


def test_reused_names_are_separate_attempts(past):
    past.scrape((-30 * HOUR, 0, 120))
    for start, node, reason in (
        (-29, "n0", "OOMKilled"),
        (-24, "n1", "Error"),
        (-9, "n2", "Completed"),
    ):
        ended = (start + 3) * HOUR
        for name in ("train-master-0", "train-worker-0"):
            life = {"ended": ended, "gone": ended + 300, "reason": reason}
            past.pod(name, node, ("PyTorchJob", "train"), start * HOUR, **life)
    cluster = past.connect()
    placed = opskit.placement(cluster, past.namespace, "train")
    assert sorted({*rows(placed, "attempt", "node")}) == [(1, "n0"), (2, "n1"), (3, "n2")]
    assert (past.why().verdict, past.why(attempt=1).verdict) == ("not-failed", "workload")
    assert [past.why(at=at).attempt for at in ("25h", moment(past.now - 22 * HOUR))] == [1, 2]
    with pytest.raises(NotFound, match="had not begun by"):
        past.why(at="3d")
    listed = opskit.jobs(cluster, past.namespace, since="2d")
    assert list(listed["state"]) == ["Failed", "Failed", "Succeeded"]
    assert list(listed["gpus"]) == [16] * 3
    assert opskit.jobs(cluster, past.namespace).empty


def test_deleted_pods_join_the_attempt_that_is_left_and_change_no_number(past):
    past.scrape((-30 * HOUR, 0, 120))
    past.pod("train-0-zzzzz", "n9", ended=DIED, reason="OOMKilled")
    past.pod("train-1-bcdfg", "n1", created=-2 * HOUR, gone=-HOUR)
    left = m.exited(1, "", moment(past.now - 2 * HOUR), moment(past.now - HOUR))
    past.bed.pod(
        "n0", 8, name="train-0-hjklm", labels={"job-name": "train", INDEX: "0"}, status=left
    )
    found = past.why()
    assert rows(found.placement, "attempt", "node", "source") == [
        (1, "n0", "pod"),
        (1, "n1", "Prometheus"),
    ]


def test_another_clusters_series_are_kept_out(past):
    past.died(NODES)
    past.another_cluster()
    past.died(NODES, {(1, 0): past.xid((DIED - 30, 79))})
    assert past.why().verdict == "inconclusive"


@pytest.mark.parametrize(
    "name", [".*", "trai.", 'x"} or {pod=~".+', "a\\", "a\nb", "tr(ain", "ü{}"]
)
def test_a_name_stays_a_name_in_promql(past, name):
    past.died(NODES[:1])
    cluster = past.connect()
    assert cluster.metrics().job(
        past.namespace, name, moment(past.now - DAY * 2), cluster.now()
    ) == ((), ())


@pytest.mark.parametrize(
    ("at", "says"), [("soon", "is not a time"), ("2999-01-01", "in the future")]
)
def test_a_time_that_cannot_be_meant(past, at, says):
    with pytest.raises(InvalidInput, match=says):
        past.why(at=at)


def test_a_snapshot_keeps_the_series_that_the_verdict_read(past, tmp_path):
    nodes = [past.bed.node() for _ in range(3)]
    past.died(nodes, {(0, 2): past.xid((-28 * HOUR, 79)), (1, 6): past.xid((DIED - 50, 79))})
    live = past.why()
    assert "Prometheus" not in opskit.snapshot(past.connect(), tmp_path / "s.json.gz")
    saved = opskit.load(tmp_path / "s.json.gz")
    found = opskit.investigate(saved, past.namespace, "train")
    assert (found.summary, found.gaps) == (live.summary, ())
    assert found.suspects.equals(live.suspects)
    assert found.activity.equals(live.activity)
    assert rows(opskit.scan(saved), "node", "message") == rows(
        opskit.scan(past.connect()), "node", "message"
    )


def test_weeks_of_history_find_an_offender(past):
    past.scrape((-26 * DAY, 0, 300))
    bad, *others = nodes = [past.bed.node() for _ in range(6)]
    for turn in range(24):
        began = -(turn + 1) * DAY
        on = [bad, others[turn % 5]] if turn % 3 == 0 else [others[turn % 5], others[turn % 4 - 1]]
        life = {"ended": began + 2 * HOUR, "gone": began + 3 * HOUR}
        for index, node in enumerate(on):
            reason = "Error" if bad in on else "Completed"
            past.pod(
                f"j{turn}-{index}-bcdfg", node, ("Job", f"j{turn}"), began, reason=reason, **life
            )
    for node in nodes:
        past.scrapes.node(node)
    table = opskit.repeat_offenders(past.connect())
    assert rows(table[:1], "node", "standing", "failed", "machine") == [
        (bad, "above the fleet", 8, f"sandbox:///{bad}")
    ]
    assert table.set_index("node")["attempts"][others].sum() >= 35
