"""Which faults could have touched a job, and what is left of a fault after its repair."""

import pytest

import opskit
from opskit.sandbox import manifests as m
from tests.support.incidents import BEGAN, Rank, answer, dump, kernel, member, why, xid
from tests.support.objects import at, event, node, pod, recording

N1, NOBODY = ("node", "n1", ["n1"]), []
FOUR = [Rank(ended=5), Rank(), Rank(ended=6), Rank(ended=7)]


def node_event(reason, seconds, message="", type_="Warning"):
    return event("Node", "n1", reason, message, at(seconds), type_)


def ended(message, reason="StartError", code=128):
    status = m.exited(code, reason, at(-9), at(0))
    status["containerStatuses"][0]["state"]["terminated"]["message"] = message
    return Rank(status=status)


def waiting(reason, message="", **more):
    container = {"name": "main", "state": {"waiting": {"reason": reason, "message": message}}}
    return Rank(exit=None, status={"phase": "Pending", "containerStatuses": [container | more]})


@pytest.mark.parametrize(
    ("fault", "began", "verdict"),
    [
        (-86400, -40, "node"),
        (-2700, -590, "node"),
        (-2700, -900, "inconclusive"),
        (-900, -800, "inconclusive"),
    ],
)
def test_a_standing_fault_counts_only_if_the_job_failed_soon(fault, began, verdict):
    assert why(FOUR, node("n1", xid(79, fault)), began=began).verdict == verdict


def test_a_standing_fault_gives_way_to_any_other_explanation():
    old = node("n1", xid(79, -86400))
    assert why([Rank("KeyError: 'x'"), Rank()], old, began=-40).verdict == "workload"
    assert (
        why([Rank("CUDA error: unknown error"), Rank()], old, began=-40).verdict == "inconclusive"
    )
    assert answer(why(FOUR, old, node("n2", xid(48, -3)), began=-40))[2] == ["n2"]


@pytest.mark.parametrize(
    "events",
    [
        [node_event("NodeNotReady", -1800), node_event("NodeReady", -1500)],
        [node_event("KernelOops", -1800), node_event("Rebooted", -1500)],
        [
            node_event(
                "SysLogsXIDErrorIsNotHealthy", -1800, "ErrorCode:31 Xid 31", "SysLogsXIDError"
            )
        ],
    ],
)
def test_what_was_over_before_the_job_began_explains_nothing(events):
    assert why(FOUR, *events, began=-120).verdict == "inconclusive"


def test_an_event_that_repeats_counts_by_its_last_time_too():
    again = node_event("KernelOops", -6000) | {"lastTimestamp": m.at(at(-5))}
    assert answer(why(FOUR, again)) == N1


def test_a_restart_loop_does_not_hide_the_fault_that_began_it():
    last = m.exited(1, "", at(-30), at(0))["containerStatuses"][0]["state"]
    looping = waiting("CrashLoopBackOff", lastState=last, restartCount=14)
    found = why([looping, looping], node("n1", xid(79, -3600)))
    assert (answer(found), "restarted 14 times" in repr(found)) == (N1, True)


@pytest.mark.parametrize(
    ("ours", "neighbour", "verdict"),
    [
        (Rank(ended=-59, gpus=1), None, "node"),
        (Rank(gpus=1), -59, "inconclusive"),
        (Rank(ended=900, gpus=1), None, "inconclusive"),
        (Rank(exit=137, reason="OOMKilled", gpus=1), None, "workload"),
        (Rank("CUDA error: unspecified launch failure", gpus=1), -59, "node"),
        (Rank(exit=137, reason="OOMKilled"), None, "node"),
    ],
)
def test_on_a_shared_node_it_may_have_been_anothers_gpu(ours, neighbour, verdict):
    others = [] if neighbour is None else [member(0, Rank(ended=neighbour, gpus=1), job="other")]
    assert why([ours], node("n0", xid(48, -60, "COMPONENT_RESET")), *others).verdict == verdict


@pytest.mark.parametrize(("neighbour", "verdict"), [(None, "node"), (-59, "inconclusive")])
def test_neighbours_are_also_asked_when_a_kernel_log_names_the_gpu(neighbour, verdict):
    others = [] if neighbour is None else [member(0, Rank(ended=neighbour, gpus=1), job="other")]
    log = kernel("NVRM: Xid (PCI:0000:1b:00): 48, pid=1, name=python, DBE", -60)
    assert why([Rank(gpus=1)], *others, files={"n0.dmesg": log}).verdict == verdict


@pytest.mark.parametrize(
    ("ranks", "expected", "words"),
    [
        ([ended('exec: "trian": executable file not found')] * 2, ("workload", "n0", []), "trian"),
        ([Rank(exit=None), ended("nvidia-container-cli: nvml error")], N1, "nvml error"),
        ([ended("nvidia-container-cli: nvml error")] * 2, ("environment", "n0", []), "nvml error"),
        (
            [Rank(exit=None), ended("nvidia-container-cli: unsatisfied condition: cuda>=13")],
            ("environment", "n1", []),
            "newer driver",
        ),
        ([ended("error mounting /data")] * 2, ("environment", "n0", []), "/data"),
        ([waiting("ImagePullBackOff", "pulling a:b")] * 2, ("environment", "n0", []), "a:b"),
        (
            [waiting("CreateContainerConfigError", "no secret")],
            ("environment", "n0", []),
            "no secret",
        ),
        ([waiting("ContainerCreating")], ("not-failed", None, []), "Pending"),
        (
            [Rank(), ended("Traceback\nKeyError: 'x'", "Error", 1)],
            ("workload", "n1", []),
            "KeyError",
        ),
    ],
)
def test_container_status_in_full(ranks, expected, words):
    found = why(ranks)
    assert (answer(found), words in repr(found)) == (expected, True)


@pytest.mark.parametrize(
    ("rank", "verdict"),
    [(waiting("ContainerCreating"), "environment"), (Rank(exit=None), "not-failed")],
)
def test_a_volume_that_fails_to_mount_matters_until_it_does(rank, verdict):
    failing = event("Pod", "train-0", "FailedMount", "no such claim", at(-7000))
    assert why([rank], failing | {"lastTimestamp": m.at(at(0))}).verdict == verdict


def request(name, seconds, kind="RebootNode"):
    meta = m.metadata(name, creationTimestamp=m.at(at(seconds)))
    version = "janitor.dgxc.nvidia.com/v1alpha1"
    return {"apiVersion": version, "kind": kind, "metadata": meta, "spec": {"nodeName": "n1"}}


def evicted(seconds=0):
    status = m.exited(143, "", at(-7200), at(seconds + 20))
    mark = m.condition("DisruptionTarget", "True", "EvictionByEvictionAPI", since=at(seconds))
    return Rank(status=status | {"conditions": [mark]})


def with_meta(made, **meta):
    return made | {"metadata": made["metadata"] | meta}


QUARANTINED = {
    "k8saas.nvidia.com/cordon-by": "NVSentinel",
    "k8saas.nvidia.com/cordon-timestamp": "2026-03-01T03-00-20Z",
}
TIED = [Rank()] * 4


@pytest.mark.parametrize(
    ("ranks", "trace", "verdict"),
    [
        (TIED, request("maintenance-n1-6f", 90), "node"),
        (TIED, request("maintenance-n1-6f", 90, "GPUReset"), "node"),
        (TIED, request("maintenance-n1-6f", 1500), "inconclusive"),
        (FOUR, request("maintenance-n1-6f", 1500), "node"),
        (TIED, request("by-hand", 90), "inconclusive"),
        ([Rank(ended=60), evicted()], request("maintenance-n1-6f", 300), "node"),
        ([Rank(ended=60), evicted()], request("by-hand", 300), "disruption"),
        (TIED, node("n1", labels=QUARANTINED), "node"),
        (TIED, node_event("DockerHung", -9, "Node condition KernelDeadlock is now: True"), "node"),
    ],
)
def test_a_repair_by_another_agent_stands_for_the_fault_that_it_cleared(ranks, trace, verdict):
    assert why(ranks, trace).verdict == verdict


DOWN = m.condition("Ready", "Unknown", since=at(30))
KARPENTER = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("objects", "verdict"),
    [
        ([node("n1", DOWN)], "node"),
        ([node("n1", DOWN, taints=[KARPENTER])], "disruption"),
        (
            [node("n1", DOWN, taints=[{"key": "karpenter.sh/disruption", "value": "disrupting"}])],
            "disruption",
        ),
        (
            [
                node(
                    "n1",
                    DOWN,
                    taints=[
                        {
                            "key": "ToBeDeletedByClusterAutoscaler",
                            "value": str(int(at(-60).timestamp())),
                        }
                    ],
                )
            ],
            "disruption",
        ),
        (
            [
                node(
                    "n1",
                    DOWN,
                    taints=[
                        {
                            "key": "ToBeDeletedByClusterAutoscaler",
                            "value": str(int(at(900).timestamp())),
                        }
                    ],
                )
            ],
            "node",
        ),
        (
            [with_meta(node("n1", DOWN, taints=[KARPENTER]), deletionTimestamp=m.at(at(1800)))],
            "node",
        ),
        (
            [
                with_meta(
                    node("n1", DOWN),
                    annotations={"weave.works/kured-reboot-in-progress": m.at(at(-60))},
                )
            ],
            "disruption",
        ),
        ([node("n1", DOWN), node_event("SpotInterrupted", -100)], "disruption"),
        ([node("n1", DOWN), request("by-hand", -20)], "disruption"),
        (
            [
                node(
                    "n1",
                    DOWN,
                    m.condition(
                        "AcceleratedHardwareReady", "False", "NvidiaFabricError", since=at(-5)
                    ),
                ),
                node_event("ScheduledEvent", -100),
            ],
            "node",
        ),
    ],
)
def test_a_notice_excuses_going_down_and_nothing_else(objects, verdict):
    assert why([Rank(), Rank(exit=None)], *objects).verdict == verdict


def test_a_nodeclaim_dates_karpenters_taint():
    tainted = node("n1", DOWN, taints=[KARPENTER], labels={"karpenter.sh/nodepool": "p"})
    meta = m.metadata("c", deletionTimestamp=m.at(at(1800)))
    claim = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": meta}
    claim["status"] = {"providerID": tainted["spec"]["providerID"]}
    assert why([Rank(), Rank(exit=None)], tainted, claim).verdict == "node"


def test_a_replacement_of_the_same_name_is_not_the_machine_that_failed():
    successor = with_meta(node("n1", xid(79, 100)), creationTimestamp=m.at(at(90)))
    found = why(FOUR, successor)
    assert (answer(found), found.suspects["action"][0]) == (N1, "")
    assert ("XID" in repr(found), "already gone" in found.next_step) == (False, True)
    assert why(TIED, successor).verdict == "inconclusive"


def waited_for_its_node(index, rank):
    """A pod, and the Node that an autoscaler made for it."""
    pending = with_meta(member(index, rank), creationTimestamp=m.at(at(BEGAN - 300)))
    faults = [xid(79, -20)] if index == 1 else []
    return pending, with_meta(node(f"n{index}", *faults), creationTimestamp=m.at(at(BEGAN - 90)))


def test_a_node_that_was_made_for_the_job_is_no_replacement():
    objects = [each for pair in map(waited_for_its_node, range(4), FOUR) for each in pair]
    found = opskit.investigate(recording(*objects), "ml", "train")
    assert (answer(found), "XID 79" in found.summary) == (N1, True)


def test_a_kubelets_slow_clock_makes_its_node_no_replacement():
    early = Rank(status={"startTime": m.at(at(BEGAN - 120))})
    own = with_meta(node("n1", xid(79, -20)), creationTimestamp=m.at(at(BEGAN - 60)))
    assert why([Rank(ended=5), early], own).next_step.startswith("Reboot n1")


@pytest.mark.parametrize(
    ("code", "action", "verdict", "repair"),
    [
        (31, "NONE", "workload", "none"),
        (31, "RUN_DCGMEUD", "node", "inspect"),
        (45, "NONE", "inconclusive", "none"),
        (94, "NONE", "node", "none"),
        (101, "NONE", "inconclusive", "none"),
    ],
)
def test_a_monitors_xid(code, action, verdict, repair):
    cluster = dump(FOUR, node("n1", xid(code, -2, action)))
    assert (
        opskit.investigate(cluster, "ml", "train").verdict,
        *opskit.scan(cluster)["action"],
    ) == (verdict, repair)


def test_a_monitor_that_hangs_on_the_driver_and_asks_for_a_reboot_is_a_fault():
    hung = m.check(
        "GpuDcgmUnresponsive", "ErrorCode:DCGM_PROBE_HANG Recommended Action=RESTART_BM;", at(-2)
    )
    assert answer(why(FOUR, node("n1", hung))) == N1


def test_a_timeline_has_no_event_of_a_later_attempt():
    def run(number, status):
        labels = {
            "jobset.sigs.k8s.io/jobset-name": "js",
            "jobset.sigs.k8s.io/restart-attempt": str(number),
        }
        return pod(f"js-{number}", "n0", labels, status)

    later = event("Pod", "js-0", "Unhealthy", "of the next one", at(500))
    cluster = dump([], run(0, m.exited(1, "", at(-99), at(0))), run(1, m.running(at(60))), later)
    assert "of the next one" not in set(
        opskit.investigate(cluster, "ml", "js", attempt=1).timeline["what"]
    )


def test_a_job_that_fails_for_its_environment_counts_against_no_machine():
    tables = [
        opskit.repeat_offenders(dump([Rank(log)])) for log in ("OSError: Stale file handle", "")
    ]
    assert list(map(len, tables)) == [0, 1]


def test_a_snapshot_of_one_namespace_shows_no_gpu_as_free(tmp_path):
    cluster = dump(FOUR, pod("busy", "n0", namespace="other"))
    opskit.snapshot(cluster, tmp_path / "s.gz", namespaces="ml")
    saved = opskit.load(tmp_path / "s.gz")
    table = opskit.fleet(saved)
    assert table["used"].isna().all()
    assert ("pods", "partial") in [gap[:2] for gap in table.attrs["gaps"]]
    assert "cannot be counted" in opskit.investigate(saved, "ml", "train").room_to_restart()
