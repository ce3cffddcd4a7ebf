"""Kernel logs, saved pod logs and flight-recorder dumps."""

import gzip
import json
import pickle
from pathlib import Path

import pytest

import opskit
from opskit.sandbox import manifests as m
from tests.support.incidents import ECC, TIMEOUT, Rank, answer, closed_by, dump, member, why
from tests.support.objects import at, node, recording

TWO = [Rank(), Rank()]
OFF_THE_BUS = "NVRM: Xid (PCI:0000:1b:00): 79, pid=1, GPU has fallen off the bus."
N1 = ("node", "n1", ["n1"])


def kernel(text, seconds=-20):
    return "".join(
        f"{at(seconds):%Y-%m-%dT%H:%M:%S},000000+00:00 {line}\n" for line in text.splitlines()
    )


def xid_line(code, rest=""):
    return f"NVRM: Xid (PCI:0000:1b:00): {code}, pid=1, name=python, {rest}"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("n1.dmesg", kernel(OFF_THE_BUS)),
        ("n1.dmesg", kernel(OFF_THE_BUS).replace("\n", "\r\n").encode("utf-16")),
        ("n1/dmesg.txt", f"[Sun Mar  1 02:59:40 2026] {OFF_THE_BUS}"),
        ("dmesg-n1.log", f"kern  :warn  : 2026-03-01T04:59:40,000000+02:00 {OFF_THE_BUS}"),
        ("n1.txt", kernel(OFF_THE_BUS)),
        ("out.txt", f"Mar 01 02:59:40 n1 kernel: {OFF_THE_BUS}"),
        ("journal", f"2026-03-01T02:59:40+0000 n1 kernel: {OFF_THE_BUS}"),
        (
            "nvidia-bug-report.log.gz",
            gzip.compress(f"uname: Linux n1 6.8.0\n{kernel(OFF_THE_BUS)}".encode(), mtime=0),
        ),
    ],
)
def test_a_kernel_log_in_any_form(name, content):
    found = why(TWO, files={name: content})
    assert answer(found) == N1
    assert "XID 79 (GPU fell off the bus), 20 s before" in found.summary


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        *((xid_line(code), "node") for code in (48, 62, 64, 74, 94, 95, 119, 120, 140, 143)),
        *((xid_line(code), "workload") for code in (13, 31, 43)),
        *((xid_line(code), "inconclusive") for code in (45, 63, 92, 109, 154, 999)),
        (xid_line(45, "Ch 8 caused by previous Xid 48"), "node"),
        (xid_line(145, "RLW_SRC_TRACK Fatal XC1"), "node"),
        (xid_line(145, "RLW_SRC_TRACK Nonfatal XC0"), "inconclusive"),
        (f"{xid_line(31)}\n{xid_line(48)}", "node"),
        (
            "NVRM: The NVIDIA GPU 0000:1b:00.0\nNVRM: fallen off the bus and is not responding",
            "node",
        ),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 3", "node"),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 3", "inconclusive"),
        ("pcieport 0000:00:01.0: AER: Corrected error received", "inconclusive"),
        ("EDAC MC0: 3 CE memory read error", "inconclusive"),
        ("Memory cgroup out of memory: Killed process 7 (python)", "workload"),
        ("Out of memory: Killed process 7 (python)", "environment"),
        ("mlx5_core 0000:5e:00.0 ens1: Link down", "node"),
        (
            "mlx5_core 0000:5e:00.0 ens1: Link down\nmlx5_core 0000:5e:00.0 ens1: Link up",
            "inconclusive",
        ),
    ],
)
def test_what_each_kernel_line_means(text, verdict):
    assert why(TWO, files={"n1.dmesg": kernel(text)}).verdict == verdict


def test_links_that_drop_on_several_nodes_are_the_networks():
    down = kernel("mlx5_core 0000:5e:00.0 ens1: Link down")
    assert answer(why(TWO, files={"n0.dmesg": down, "n1.dmesg": down}))[::2] == ("network", [])


@pytest.mark.parametrize(
    "line",
    [
        kernel(OFF_THE_BUS, -9 * 86400),
        kernel(OFF_THE_BUS, 900),
        kernel("Memory cgroup out of memory", -1500),
    ],
)
def test_a_kernel_line_of_another_time_decides_nothing(line):
    assert why(TWO, files={"n1.dmesg": line}).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("stamp", "note"),
    [("[8812.123456]", "from boot"), ("[Sun Mar  1 11:59:40 2026]", "no time zone")],
)
def test_a_fault_with_no_usable_time_needs_a_log_to_point_at_its_node(stamp, note):
    files = {"n1.dmesg": f"{stamp} {OFF_THE_BUS}"}
    alone = why(TWO, files=files)
    assert (answer(alone), note in repr(alone)) == (("inconclusive", "n1", []), True)
    assert answer(why([Rank(closed_by(1)), Rank()], files=files)) == N1


def record(**fields):
    return json.dumps(fields) + "\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train-1.log", ECC),
        ("ml_train-1_main.txt.gz", gzip.compress(ECC.encode(), mtime=0)),
        ("train-1/main.log", f"2026-03-01T02:59:58.1Z stderr F {ECC}"),
        ("all.log", f"[pod/train-0/main] fine\n[pod/train-1/main] {ECC}\n[pod/other/main] x"),
        (
            "fluent.jsonl",
            record(log=ECC, kubernetes={"pod_name": "train-1"})
            + record(log="x", kubernetes={"pod_name": "train-0"}),
        ),
        (
            "loki.json",
            json.dumps(
                [{"line": ECC, "timestamp": "1772333998000000000", "labels": {"pod": "train-1"}}]
            ),
        ),
        (
            "export.csv",
            f'@timestamp,kubernetes.pod.name,message\n2026-03-01T02:59:58Z,train-1,"{ECC}"\n',
        ),
        ("export.csv", f"\ufeffTime;Pod;Line\r\n2026-03-01 02:59:58;train-1;{ECC}\r\n"),
    ],
)
def test_a_saved_pod_log_in_any_form(name, content):
    assert answer(why(TWO, files={name: content})) == N1


def test_an_export_with_the_newest_line_first_is_read_in_order():
    lines = [(0, "KeyError: 'later'"), (-60, TIMEOUT)]
    text = "".join(record(time=m.at(at(seconds)), message=line) for seconds, line in lines)
    assert why(TWO, files={"train-1.json": text}).verdict == "inconclusive"


def test_the_log_of_a_pod_that_left_no_trace_still_says_what_happened(tmp_path):
    failed = [m.condition("Failed", "True", "BackoffLimitExceeded", since=at(0))]
    job = {"kind": "Job", "metadata": m.metadata("ml/train"), "status": {"conditions": failed}}
    (log := tmp_path / "train-0-x7k2p.log").write_text("KeyError: 'labels'")
    cluster = recording(job, node("n0"), member(0, Rank(), job="other"))
    assert opskit.investigate(cluster, "ml", "train", attach=log).verdict == "workload"


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("dmesg.txt", kernel(OFF_THE_BUS), "names no node"),
        ("n10.dmesg", kernel(OFF_THE_BUS), "names no node"),
        ("notes.txt", ECC, "names no pod"),
        ("train-11.log", ECC, "names no pod"),
        (
            "journal",
            "".join(f"Mar 01 02:59:40 n{n} kernel: {OFF_THE_BUS}\n" for n in (0, 1)),
            "several nodes",
        ),
        ("n1.dmesg", "", "is empty"),
        ("n1.dmesg.gz", gzip.compress(b"x" * 999, mtime=0)[:20], "damaged or cut"),
        ("trace_1", pickle.dumps({"version": "2.9"})[:-3], "not a flight-recorder dump"),
        ("trace", pickle.dumps({"version": "2.9"}), "only a dump's name gives its rank"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(name, content, note):
    found = why(TWO, files={name: content})
    assert found.verdict == "inconclusive"
    assert [each for each in found.notes if name in each and note in each]


def test_a_path_that_is_missing_is_named(tmp_path):
    found = opskit.investigate(dump(TWO), "ml", "train", attach=[tmp_path / "nowhere", tmp_path])
    assert ("nowhere: No such file" in repr(found), "holds no files" in repr(found)) == (True, True)


def test_a_pickle_runs_nothing(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    found = why(TWO, files={"trace_0": pickle.dumps({"version": "2.9", "entries": Touches()})})
    assert ("never run" in repr(found), (tmp_path / "ran").exists()) == (True, False)


def entry(number, group="0", call="nccl:all_reduce", state="scheduled", size=8, **more):
    named = {"process_group": (group, ""), "profiling_name": call, "input_sizes": [[size]]}
    return named | {"collective_seq_id": number, "state": state} | more


def dumps(*ranks, groups=None, save=pickle.dumps):
    groups = {"0": list(range(len(ranks)))} | (groups or {})
    config = {name: {"ranks": str(members)} for name, members in groups.items()}
    return {
        f"trace_rank_{rank}": save({"version": "2.10", "pg_config": config, "entries": entries})
        for rank, entries in enumerate(ranks)
        if entries is not None
    }


WAITS = [entry(7)]
GLOO = {"call": "gloo:all_reduce"}


@pytest.mark.parametrize("save", [pickle.dumps, json.dumps])
@pytest.mark.parametrize(
    ("ranks", "verdict", "first"),
    [
        pytest.param([WAITS, WAITS, [], WAITS], "hung", "n2", id="never arrived"),
        pytest.param([WAITS, None, WAITS, WAITS], "hung", "n1", id="no file"),
        pytest.param([WAITS, None, None, WAITS], "inconclusive", None, id="few were attached"),
        pytest.param(
            [WAITS, WAITS, WAITS, [entry(5), entry(7)]], "hung", "n3", id="stuck on its GPU"
        ),
        pytest.param(
            [WAITS, [entry(7, call="nccl:broadcast")], WAITS, WAITS],
            "workload",
            "n1",
            id="another call",
        ),
        pytest.param(
            [WAITS, [entry(7, size=9)], WAITS, WAITS], "workload", "n1", id="another size"
        ),
        pytest.param(
            [[entry(7, call="nccl:all_to_all", size=n)] for n in range(4)],
            "inconclusive",
            None,
            id="all-to-all",
        ),
        pytest.param(
            [WAITS, WAITS, WAITS, [entry(7, state="completed")]],
            "inconclusive",
            None,
            id="one is ahead",
        ),
        pytest.param(
            [WAITS, WAITS, WAITS, [entry(2, is_p2p=True), entry(7)]],
            "inconclusive",
            None,
            id="point to point",
        ),
        pytest.param(
            [WAITS, WAITS, [entry(3, "pair")], []],
            "hung",
            "n3",
            id="one only waits in another group",
        ),
        pytest.param(
            [[entry(5, **GLOO), entry(6, **GLOO)]] * 3 + [[entry(5, **GLOO)]],
            "hung",
            "n3",
            id="gloo",
        ),
    ],
)
def test_flight_recorder_dumps(ranks, verdict, first, save):
    found = why([Rank(gpus=1)] * 4, files=dumps(*ranks, groups={"pair": [2, 3]}, save=save))
    assert answer(found) == (verdict, first, [])
    assert len(found.suspects) == bool(first)


def test_dumps_that_agree_say_that_they_cannot_tell():
    found = why([Rank(gpus=1)] * 2, files=dumps(WAITS, WAITS))
    assert "cannot tell the fabric from a GPU" in found.next_step


def test_a_rank_is_placed_by_the_logs_where_they_show_ranks():
    pods = [Rank(f"[rank{2 * n}]: {TIMEOUT}") for n in range(2)]
    assert answer(why(pods, files=dumps(WAITS, WAITS, WAITS, []))) == ("hung", "n1", [])


def test_a_fault_on_the_stuck_ranks_node_is_the_verdict():
    files = dumps(WAITS, []) | {"n1.dmesg": kernel(OFF_THE_BUS, -620)}
    assert answer(why([Rank(gpus=1)] * 2, files=files)) == N1
