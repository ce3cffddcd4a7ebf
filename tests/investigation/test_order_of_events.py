"""What came near a failure and did not cause it. Each has a twin in which the node is at fault."""

from types import SimpleNamespace

import pytest

import opskit
from opskit.discovery.lookup import all_attempts
from opskit.evidence import Meaning, Observation
from opskit.investigation.case import Case
from opskit.sandbox import manifests as m
from tests.support.incidents import (
    CRASH,
    OWN,
    STEPS,
    TIMEOUT,
    Rank,
    answer,
    closed_by,
    dump,
    kernel,
    member,
    no_answer_from,
    stamped,
    why,
    xid,
)
from tests.support.objects import at, event, node, recording

OLD_DRIVER = "RuntimeError: The NVIDIA driver on your system is too old"
NO_TRITON = "ModuleNotFoundError: No module named 'triton'\nloading the model\n"
PORT = "NCCL WARN NET/IB : mlx5_{}:1 Got non-fatal async event: port {}\n"
QUIET = [Rank(ended=5), Rank(), Rank(ended=6), Rank(ended=7)]
BUGGY = [Rank(closed_by(1), ended=5), Rank(stamped(-2, OWN)), Rank(closed_by(1), ended=6)]


def blamed(*args, **options):
    return answer(why(*args, **options))[2]


def events(name, **seconds):
    return [event("Node", name, reason, "", at(when), "Normal") for reason, when in seconds.items()]


def trained(until, then):
    steps = "".join(stamped(second, "step 7 loss 2.1") for second in range(-2400, until + 1, 10))
    return Rank(steps + stamped(0, then))


@pytest.mark.parametrize(
    ("ranks", "objects", "expected"),
    [
        (BUGGY, events("n2", DisruptionTerminating=40, NodeNotReady=110), []),
        (BUGGY, events("n1", NodeNotReady=110), []),
        (QUIET, events("n1", ScaleDown=40, NodeNotReady=110), []),
        (QUIET, events("n2", NodeNotReady=110), []),
        (QUIET, events("n1", NodeNotReady=110), ["n1"]),
        ([Rank(), Rank(exit=None)], events("n1", ScaleDown=20, NodeNotReady=40), ["n1"]),
    ],
)
def test_a_node_that_went_down_after_its_pod_had_exited(ranks, objects, expected):
    assert blamed(ranks, *objects) == expected


def test_our_own_reboot_is_no_evidence_against_the_node():
    began = Observation("journals", "began", Meaning.ACTION, "A reboot", time=at(60), node="n1")
    journals = SimpleNamespace(name="journals", observe=lambda *_: [began])
    assert blamed(QUIET, *events("n1", NodeNotReady=110), sources=[journals]) == []


@pytest.mark.parametrize(("notices", "expected"), [({"ScaleDown": 700}, []), ({}, ["n1"])])
def test_the_first_pods_node_was_removed_later(notices, expected):
    rest = [*(node(f"n{n}") for n in (0, 2, 3)), *map(member, range(4), QUIET)]
    found = opskit.investigate(recording(*rest, *events("n1", **notices)), "ml", "train")
    assert answer(found)[2] == expected


@pytest.mark.parametrize(
    ("ranks", "nodes", "expected"),
    [
        pytest.param([trained(-610, TIMEOUT)] * 3, [2], [], id="steps until the stall"),
        pytest.param([trained(0, "bye")] * 3, [2], [], id="steps until the exit"),
        pytest.param([trained(-1800, TIMEOUT)] * 3, [2], ["n2"], id="no step after it"),
        pytest.param([Rank(), Rank(CRASH), Rank()], [2], [], id="it began elsewhere"),
        pytest.param([Rank()] * 3, [0, 1, 2], [], id="the control plane's"),
    ],
)
def test_a_node_that_was_briefly_not_ready(ranks, nodes, expected):
    blips = [e for n in nodes for e in events(f"n{n}", NodeNotReady=-1800, NodeReady=-1780)]
    assert blamed(ranks, *blips) == expected


@pytest.mark.parametrize(
    ("ours", "until", "expected"),
    [(TIMEOUT, -610, []), (TIMEOUT, -1800, ["n1"]), (CRASH, -610, ["n1"])],
)
def test_a_fault_after_which_the_job_went_on_needs_more_against_its_node(ours, until, expected):
    ranks = [trained(until, TIMEOUT), trained(until, ours), trained(until, TIMEOUT)]
    assert blamed(ranks, node("n1", xid(94, -1800))) == expected


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [
        pytest.param(
            [Rank("8/9 [00:02, 411.2it/s]", 143, 8), Rank(OLD_DRIVER)], [], id="a download"
        ),
        pytest.param([Rank(STEPS, 143, 8), Rank(OLD_DRIVER)], ["n1"], id="training"),
        pytest.param([Rank(STEPS, 143, 8, gpus=0), Rank(OLD_DRIVER)], [], id="a launcher's steps"),
        pytest.param([Rank(TIMEOUT), Rank(OLD_DRIVER, gpus=0)], [], id="a pod with no GPU"),
    ],
)
def test_a_driver_is_a_nodes_fault_only_if_others_used_their_gpus(ranks, expected):
    assert blamed(ranks, began=-60) == expected


@pytest.mark.parametrize(("gpus", "expected"), [(0, []), (8, ["n1"])])
def test_a_pod_with_no_gpu_starts_where_no_other_can(gpus, expected):
    status = m.exited(128, "StartError", at(-9), at(0))
    status["containerStatuses"][0]["state"]["terminated"]["message"] = "nvidia-container-cli: error"
    assert blamed([Rank(exit=None, gpus=gpus), Rank(status=status)]) == expected


def test_a_container_that_sees_no_gpu():
    ranks = [Rank(TIMEOUT, ended=600), Rank("RuntimeError: CUDA error: invalid device ordinal")]
    found = why(ranks, began=-60)
    assert (found.verdict, "runs well on other nodes" in found.next_step) == ("environment", True)
    assert blamed(ranks, node("n1", allocatable={"nvidia.com/gpu": "7"}), began=-60) == ["n1"]


@pytest.mark.parametrize(
    ("complaint", "peer", "verdict"),
    [
        pytest.param(no_answer_from(2), Rank("done", 0, -40), "inconclusive", id="it had finished"),
        pytest.param(no_answer_from(2), Rank(OWN, ended=60), "workload", id="slow to exit"),
        pytest.param(no_answer_from(2), Rank(CRASH, ended=60), "inconclusive", id="it crashed"),
        pytest.param(closed_by(2), Rank(OWN, ended=60), "workload", id="over TCP"),
        pytest.param(TIMEOUT, Rank(OWN, ended=60), "workload", id="the others timed out"),
        pytest.param(no_answer_from(2), Rank("working", ended=60), "node", id="it was alive"),
    ],
)
def test_a_peer_that_had_stopped_by_itself(complaint, peer, verdict):
    assert why([Rank(complaint), Rank(complaint), peer]).verdict == verdict


@pytest.mark.parametrize(
    ("ranks", "seconds", "line", "verdict"),
    [
        (BUGGY, 8, "mlx5_core 0000:5e:00.2 net1: Link down", "workload"),
        (QUIET, 8, "mlx5_core 0000:5e:00.2 net1: Link down", "inconclusive"),
        (BUGGY, -8, "mlx5_core 0000:5e:00.2 net1: Link down", "node"),
        (BUGGY, 20, "nvme nvme2: controller is down", "workload"),
        (QUIET, 20, "nvme nvme2: controller is down", "node"),
        (QUIET, -8, "EXT4-fs (rbd0): Remounting filesystem read-only", "environment"),
        (QUIET, -8, "EXT4-fs (nvme0n1): Remounting filesystem read-only", "node"),
        (QUIET, -60, "Memory cgroup out of memory: Killed process 9 (python)", "workload"),
        ([Rank(TIMEOUT)] * 2, -60, "Memory cgroup out of memory: Killed process 9", "inconclusive"),
    ],
)
def test_a_kernel_line_is_dated_by_the_clock_that_dated_the_exit(ranks, seconds, line, verdict):
    assert why(ranks, files={"n1.dmesg": kernel(line, seconds)}).verdict == verdict


@pytest.mark.parametrize(("port", "expected"), [(1, []), (2, ["n1"])])
def test_a_link_comes_back_only_on_its_own_port(port, expected):
    lines = kernel("mlx5_core 0000:01:00.0 ens1: Link down", -606)
    lines += kernel(f"mlx5_core 0000:0{port}:00.0 ens{port}: Link up", -600)
    assert blamed([Rank(TIMEOUT)] * 2, files={"n1.dmesg": lines}) == expected
    log = stamped(-606, PORT.format(1, "error")) + stamped(-600, PORT.format(port, "active"))
    assert blamed([Rank(TIMEOUT), Rank(log + TIMEOUT)]) == expected


@pytest.mark.parametrize(("severity", "expected"), [("Nonfatal", []), ("Fatal", ["n1"])])
def test_an_nvlink_xid_in_an_event_says_whether_it_is_fatal(severity, expected):
    text = f"NVRM: Xid (PCI:0000:1b:00): 145, RLW_SRC_TRACK {severity} XC0"
    assert blamed(QUIET, event("Node", "n1", "XidIsNotHealthy", text, at(-9))) == expected


@pytest.mark.parametrize(("third", "expected"), [(CRASH, []), (closed_by(0), ["n1"])])
def test_a_port_error_with_no_time_gives_way_to_a_crash(third, expected):
    logs = (closed_by(2), PORT.format(0, "error") + closed_by(2), third)
    assert blamed([Rank(log) for log in logs]) == expected


@pytest.mark.parametrize(("after", "verdict"), [(TIMEOUT, "hung"), ("", "environment")])
def test_a_failed_import_that_the_ranks_got_past(after, verdict):
    ranks = [Rank(NO_TRITON + after), Rank(NO_TRITON + after), Rank(NO_TRITON, None)]
    assert why(ranks).verdict == verdict


@pytest.mark.parametrize(("later", "verdict"), [(stamped(-5, TIMEOUT), "hung"), ("", "workload")])
def test_a_rank_that_logs_no_steps_outlives_an_error_too(later, verdict):
    quiet = Rank(stamped(-1500, "OSError: image file is truncated") + later)
    assert why([trained(-610, TIMEOUT), quiet, Rank("init", None)]).verdict == verdict


@pytest.mark.parametrize(("seconds", "verdict"), [(-7100, "workload"), (-60, "inconclusive")])
def test_old_trouble_does_not_hide_the_last_error(seconds, verdict):
    retry = stamped(seconds, "[c10d] The client socket has timed out after 60000ms")
    assert why([Rank(retry + stamped(-3, "ValueError: bad sample")), Rank()]).verdict == verdict


@pytest.mark.parametrize(("on", "expected"), [("n2", ["n2"]), ("n1", [])])
def test_an_error_while_the_ranks_wait_does_not_clear_another_nodes_fault(on, expected):
    upload = stamped(-300, "requests.exceptions.ConnectionError: Max retries exceeded")
    ranks = [Rank(stamped(-5, TIMEOUT)), Rank(upload + stamped(-5, TIMEOUT)), Rank("", None)]
    assert blamed(ranks, node(on, xid(79, -605))) == expected


def test_a_blamed_node_is_no_room_to_restart():
    cluster = dump([Rank("CUDA error: uncorrectable ECC error encountered"), Rank(), Rank()])
    assert "2 healthy ones" in opskit.investigate(cluster, "ml", "train").room_to_restart()


def test_the_order_in_which_logs_arrive_changes_no_word():
    attempt = all_attempts(dump([Rank()] * 2))[0][-1]
    lines = [Observation("logs", "t", Meaning.TIMEOUT, "t", pod=f"train-{n}") for n in range(2)]
    assert Case(attempt, lines).reports == Case(attempt, lines[::-1]).reports


@pytest.mark.parametrize(("ran", "verdict"), [(5, "workload"), (3600, "inconclusive")])
def test_a_run_that_was_cut_short_does_not_hide_the_one_that_failed(ran, verdict):
    status = m.exited(143, "", at(-7200), at(0))
    before = m.exited(137, "OOMKilled", at(-7200), at(-ran))["containerStatuses"][0]["state"]
    status["containerStatuses"][0] |= {"lastState": before, "restartCount": 1}
    assert why([Rank(status=status)]).verdict == verdict


@pytest.mark.parametrize("was_restarted", [True, False])
def test_a_run_that_was_restarted_was_not_ended_by_a_deletion_in_the_same_second(was_restarted):
    status = m.exited(143 if was_restarted else 1, "", at(-7200), at(0))
    if was_restarted:
        before = m.exited(1, "", at(-7200), at(0))["containerStatuses"][0]["state"]
        status["containerStatuses"][0] |= {"lastState": before, "restartCount": 1}
    deleted = member(0, Rank(status=status))
    deleted["metadata"]["deletionTimestamp"] = m.at(at(0))
    killing = event("Pod", "train-0", "Killing", "Stopping container main", at(0), "Normal")
    found = why([], node("n0"), deleted, killing)
    assert ("exited with code 1" if was_restarted else "was deleted while it ran") in found.summary


@pytest.mark.parametrize("grace", [30, 3600])
def test_a_crash_that_it_got_over_did_not_end_a_pod_that_is_being_deleted(grace):
    def deleted(**restart):
        status = m.running(at(-7200))
        status["containerStatuses"][0] |= restart
        going = member(0, Rank(exit=None, status=status))
        going["metadata"]["deletionTimestamp"] = m.at(at(grace))
        killing = event("Pod", "train-0", "Killing", "Stopping container main", at(0), "Normal")
        found = why([], node("n0"), going, killing)
        return found.summary, list(found.timeline["what"])

    def crashed(when):
        before = m.exited(137, "OOMKilled", at(-7200), at(when))["containerStatuses"][0]["state"]
        return deleted(lastState=before, restartCount=1)

    assert "ran out of memory" in crashed(-5)[0]
    assert crashed(-5400) == deleted()
