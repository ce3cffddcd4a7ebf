"""Kernel logs and saved pod logs."""

import gzip
import json
import pickle

import pytest

import opskit
from opskit.evidence.sources import attached
from opskit.sandbox import manifests as m
from opskit.support import archives
from tests.support.incidents import (
    ECC,
    STEPS,
    TIMEOUT,
    Rank,
    answer,
    closed_by,
    dump,
    kernel,
    marked,
    member,
    stamped,
    why,
)
from tests.support.objects import at, node, recording

TWO = [Rank(), Rank()]
OFF_THE_BUS = "NVRM: Xid (PCI:0000:1b:00): 79, pid=1, GPU has fallen off the bus."
N1 = ("node", "n1", ["n1"])


def xid_line(code, rest=""):
    return f"NVRM: Xid (PCI:0000:1b:00): {code}, pid=1, name=python, {rest}"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("n1.dmesg", kernel(OFF_THE_BUS)),
        ("n1.dmesg", kernel(OFF_THE_BUS).replace("\n", "\r\n").encode("utf-16")),
        ("n1.dmesg", bytes(4096) + kernel(OFF_THE_BUS).encode()),  # After copytruncate.
        ("n1/dmesg.txt", f"[Sun Mar  1 02:59:40 2026] {OFF_THE_BUS}"),
        ("dmesg-n1.log", f"kern  :warn  : 2026-03-01T04:59:40,000000+02:00 {OFF_THE_BUS}"),
        ("n1.txt", kernel(OFF_THE_BUS)),
        ("out.txt", f"Mar 01 02:59:40 n1 kernel: {OFF_THE_BUS}"),
        ("journal", f"2026-03-01T02:59:40+0000 n1 kernel: {OFF_THE_BUS}"),
        ("n0.dmesg", f"2026-03-01T02:59:40+0000 n1.example.com kernel: {OFF_THE_BUS}"),
        ("n1.dmesg", f"2026-03-01T02:59:40+0000 localhost kernel: {OFF_THE_BUS}"),
        ("n1.dmesg", f"Sun 2026-03-01 02:59:40 UTC kernel: {OFF_THE_BUS}"),
        ("n0.dmesg", f"n0: {kernel('eth0: renamed')}n1: {kernel(OFF_THE_BUS)}n0: {kernel('ok')}"),
        (
            "syslog",
            "".join(f"Mar 01 02:59:40 {host} kernel: {OFF_THE_BUS}\n" for host in ("n1", "far")),
        ),
        (
            "journal.json",
            json.dumps(
                {
                    "__REALTIME_TIMESTAMP": "1772333980000000",
                    "_HOSTNAME": "n1",
                    "MESSAGE": OFF_THE_BUS,
                }
            ),
        ),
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


def test_an_undated_fault_is_in_the_headline_with_the_way_to_date_it():
    found = why(TWO, files={"n1.dmesg": f"[8812.123456] {OFF_THE_BUS}"})
    assert "n1 has a fault with no date: XID 79" in found.summary
    assert "--time-format iso" in found.next_step


@pytest.mark.parametrize(("later", "verdict"), [(60, "node"), (86400, "inconclusive")])
def test_the_lines_after_an_undated_fault_show_its_least_age(later, verdict):
    text = f"[100.000000] {OFF_THE_BUS}\n[{100 + later}.000000] eth0: renamed\n"
    assert why([Rank(closed_by(1)), Rank()], files={"n1.dmesg": text}).verdict == verdict


DOWN, UP = (f"mlx5_core 0000:5e:00.0 ens1: Link {state}" for state in ("down", "up"))
HANG = [Rank(TIMEOUT), Rank(TIMEOUT), Rank("", None)]
WORKED_ON = [Rank(stamped(-700, STEPS) + stamped(-9, TIMEOUT))] * 3


@pytest.mark.parametrize(
    ("ranks", "log", "expected"),
    [
        (HANG, kernel(DOWN, -1900) + kernel(UP, -1898), ("hung", "n2", [])),
        (HANG, kernel(DOWN, -1900) + kernel(UP, -1700), ("hung", "n2", [])),
        (HANG[:2], kernel(DOWN, -620) + kernel(UP, -618), ("inconclusive", "n1", [])),
        (HANG[:2], kernel(DOWN, -620) + kernel(UP, -500), N1),
        (HANG[:2], kernel(DOWN, -900) + kernel(UP, -898) + kernel(DOWN, -620), N1),
        (WORKED_ON, kernel(DOWN, -1900), ("inconclusive", "n1", [])),
        (WORKED_ON, kernel(DOWN, -690), N1),
    ],
)
def test_a_link_counts_unless_the_job_survived_its_loss(ranks, log, expected):
    assert answer(why(ranks, files={"n1.dmesg": log})) == expected


def test_what_is_attached_is_not_asked_for():
    crashed = [Rank(), Rank("CUDA error: unspecified launch failure")]
    assert why(crashed).next_step.startswith("Attach the kernel log of n1.")
    found = why(crashed, files={"n1.dmesg": kernel("eth0: renamed"), "train-0.log": "bye"})
    assert ("Attach" in found.next_step, "No log of" in repr(found)) == (False, False)


def test_a_file_is_tied_by_the_kubelets_own_folders(tmp_path):
    (log := tmp_path / "ml_train-1_4f1c" / "main" / "0.log").parent.mkdir(parents=True)
    log.write_text(ECC)
    assert answer(opskit.investigate(dump(TWO), "ml", "train", attach=log)) == N1


def test_the_lines_of_an_earlier_pod_of_that_name_are_left_out():
    earlier = stamped(-70, "Traceback") + f"{ECC}\n"
    files = {"train-1.log": earlier + stamped(-2, "KeyError: 'x'")}
    found = why(TWO, began=-60, files=files)
    assert (found.verdict, "Some lines of train-1.log" in repr(found)) == ("workload", True)


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)])
def test_a_file_past_the_limit_is_named_and_the_rest_are_read(monkeypatch, pack):
    monkeypatch.setattr(attached, "MOST_FILE_BYTES", 2**20)
    # Inflated whole, it would pass the limit that ends the reading of every file.
    monkeypatch.setattr(archives, "MOST_EXPANSION", 1)
    found = why(TWO, files={"n0.dmesg": pack(bytes(40 * 2**20)), "train-1.log": ECC})
    assert (answer(found), "n0.dmesg is over 1 MiB" in repr(found)) == (N1, True)


def record(**fields):
    return json.dumps(fields) + "\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train-1.log", ECC),
        ("train-1.log", ECC.replace(" ", "\N{NO-BREAK SPACE}")),
        ("export.csv", f'pod, message\rtrain-1, "{ECC}"\r'),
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
        ("train-0.log", f"+ train-0 > main\ntrain-0 main fine\ntrain-1 main {ECC}\n"),
        ("stern.txt", f"ml train-0 main fine\nml train-1 main {stamped(-2, ECC)}"),
        ("train-0.log", f"train-0: fine\ntrain-1: {ECC}\n"),
        ("train-1.log", f"train-1 is up\n{STEPS.title()}{ECC}\n"),
        (
            "query.json",
            json.dumps(
                {
                    "data": {
                        "result": [
                            {"stream": {"pod": "train-1"}, "values": [["1772333998000000000", ECC]]}
                        ]
                    }
                },
                indent=2,
            ),
        ),
        (
            "search.json",
            record(
                hits={"hits": [{"_source": {"log": ECC, "kubernetes": {"pod_name": "train-1"}}}]}
            ),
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
        ("cut.jsonl", record(pod="train-1", log=ECC)[:-9], "must be valid JSON"),
        ("train-11.log", ECC, "names no pod"),
        ("n1.dmesg", f"Mar 01 02:59:40 stranger kernel: {OFF_THE_BUS}", "no known node"),
        ("n1/journal", f"Mar 01 02:59:40 stranger kernel: {OFF_THE_BUS}", "no known node"),
        ("n1.dmesg", "dmesg: read kernel buffer failed: Operation not permitted", "holds no log"),
        ("n1.dmesg", "-- No entries --", "holds no log"),
        ("train-1.log", 'Error from server (NotFound): pods "train-1" not found', "holds no log"),
        ("train-1.log", stamped(-5 * 86400, ECC), "was not running"),
        ("train-1.log", stamped(3 * 3600, ECC), "was not running"),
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


def exports(namespace):
    stream = {"stream": {"namespace": namespace, "pod": "train-1"}, "values": [["", ECC]]}
    return [
        f"{namespace} train-1 main {ECC}\n",
        json.dumps(
            {"log": ECC, "kubernetes": {"pod_name": "train-1", "namespace_name": namespace}}
        ),
        json.dumps({"data": {"result": [stream]}}),
        f"k8s.namespace.name,k8s.pod.name,body\n{namespace},train-1,{ECC}\n",
        marked("train-1", f"{ECC}\n").replace("ml/", f"{namespace}/"),
    ]


@pytest.mark.parametrize(("ours", "theirs"), list(zip(exports("ml"), exports("test"), strict=True)))
def test_a_pod_of_the_same_name_in_another_namespace_is_left_out(ours, theirs):
    assert answer(why(TWO, files={"saved": ours})) == N1
    found = why(TWO, files={"saved": theirs})
    assert (found.verdict, "same names in test" in repr(found)) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("saved.csv", "timestamp,pod,message\n{:%F %T},train-1,{}\n"),
        ("saved.csv", '@timestamp,pod,message\n"{:%b %d, %Y @ %T}.123",train-1,{}\n'),
        ("train-1.log", "{:%F %T},123 ERROR {}\n"),
        ("train-1.log", "[{:%F %T}] {}\n"),
    ],
)
def test_a_time_with_no_zone_still_tells_one_day_from_another(name, form):
    assert answer(why(TWO, files={name: form.format(at(-8 * 3600), ECC)})) == N1
    found = why(TWO, files={name: form.format(at(-3 * 86400), ECC)})
    assert (found.verdict, "was not running" in repr(found)) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("log", "words", "gaps"),
    [
        (kernel("eth0: renamed", -900), "Nothing in the kernel log of n2", 0),
        (kernel("nfs: server a not responding", -600), "A file server stopped answering", 0),
        (kernel("Linux version 6.8.0", 120), "journalctl -k -b -1", 1),
    ],
)
def test_a_kernel_log_is_called_clean_only_if_it_is(log, words, gaps):
    found = why([Rank(TIMEOUT), Rank(TIMEOUT), Rank("", ended=9)], files={"n2.dmesg": log})
    assert words in found.next_step
    assert sum(gap.source == "n2.dmesg" for gap in found.gaps) == gaps


def test_the_date_of_a_bug_report_is_no_host():
    report = f"Date: Sun Mar  1 03:10:00 UTC 2026\nuname: Linux n1 6.8.0\n{kernel(OFF_THE_BUS)}"
    found = why(TWO, files={"nvidia-bug-report.log": report})
    assert (answer(found), "no known node" in repr(found)) == (N1, False)
