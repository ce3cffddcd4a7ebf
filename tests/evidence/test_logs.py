"""Verdicts that only the logs can give."""

import json
import tarfile

import pytest

import opskit
from opskit.cluster.importers import logs as imported
from opskit.evidence.sources import logs as source
from tests.support.incidents import (
    CRASH,
    ECC,
    INDEX,
    OWN,
    STEPS,
    TIMEOUT,
    Rank,
    answer,
    closed_by,
    dump,
    marked,
    no_answer_from,
    stamped,
    why,
    write_dump,
    xid,
)
from tests.support.objects import as_list, at, node, rows

STOP = "Received 15 death signal, shutting down workers"
PORT = "NCCL WARN NET/IB : mlx5_0:1 Got non-fatal async event: port error"
NOT_READY = "RuntimeError: Error 802: system not yet initialized"
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
BAR = "41%|####| 41/100 [00:08<00:12, 4.91it/s]\r"
TRACEBACK = "Traceback (most recent call last):"


def logs(*texts):
    return [text if isinstance(text, Rank) else Rank(text) for text in texts]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        pytest.param(
            [closed_by(1), ECC, closed_by(0)], ("node", "n1", ["n1"]), id="a device's own report"
        ),
        pytest.param(
            [OWN, ECC, closed_by(0)], ("node", "n1", ["n1"]), id="a device outranks the job"
        ),
        pytest.param(
            [closed_by(1), OWN, closed_by(1)], ("workload", "n1", []), id="the job's own error"
        ),
        pytest.param([TIMEOUT, PORT, TIMEOUT], ("node", "n1", ["n1"]), id="one node's port"),
        pytest.param([PORT, PORT, TIMEOUT], ("network", "n0", []), id="several nodes' ports"),
        pytest.param([TIMEOUT, NOT_READY, TIMEOUT], ("node", "n1", ["n1"]), id="one node's driver"),
        pytest.param(
            ["RendezvousTimeoutError", NOT_READY, "DistNetworkError: the store is gone"],
            ("environment", "n1", []),
            id="a driver that no other pod came to try",
        ),
        pytest.param([ECC, ECC, ECC], ("inconclusive", "n0", []), id="most nodes do not break"),
        pytest.param([NOT_READY] * 3, ("environment", "n0", []), id="every node's driver"),
        pytest.param(
            [None, NOT_READY, None], ("environment", "n1", []), id="a driver, with no witness"
        ),
        pytest.param([closed_by(1), ILLEGAL, ""], ("inconclusive", "n1", []), id="code or GPU"),
        pytest.param(
            [ILLEGAL, ILLEGAL, ""], ("workload", "n0", []), id="the same on two nodes is code"
        ),
        pytest.param(
            [closed_by(1), closed_by(2), ""], ("inconclusive", "n2", []), id="a chain of peers"
        ),
        pytest.param(
            [closed_by(1), closed_by(0), CRASH], ("inconclusive", "n2", []), id="innocent peers"
        ),
        pytest.param([closed_by(0), "", ""], ("inconclusive", None, []), id="a pod's own proxy"),
        pytest.param([TIMEOUT] * 3, ("inconclusive", None, []), id="timeouts blame nobody"),
        pytest.param(
            [TIMEOUT, Rank(STEPS, None), TIMEOUT], ("hung", "n1", []), id="the silent one"
        ),
        pytest.param(
            [TIMEOUT, Rank(None, None), TIMEOUT], ("hung", "n1", []), id="silent and unread"
        ),
        pytest.param(
            [TIMEOUT, "", "", ""], ("inconclusive", None, []), id="most were killed first"
        ),
        pytest.param([Rank(TIMEOUT, None)] * 2, ("hung", None, []), id="every pod still runs"),
        pytest.param(
            ["bye 1", "bye 2", "oops", "bye 4"], ("inconclusive", "n2", []), id="another last line"
        ),
        pytest.param(
            [no_answer_from(1), no_answer_from(0)],
            ("network", "n0", []),
            id="neither reaches the other",
        ),
        pytest.param([no_answer_from(1), None], ("inconclusive", "n1", []), id="one witness"),
        pytest.param(
            [no_answer_from(2), no_answer_from(2), Rank("", None)],
            ("node", "n2", ["n2"]),
            id="a live peer",
        ),
        pytest.param(
            [no_answer_from(2), no_answer_from(2), Rank("", ended=-40)],
            ("inconclusive", "n2", []),
            id="a dead peer",
        ),
        pytest.param(
            [no_answer_from(2), no_answer_from(2), Rank(None, None)],
            ("inconclusive", "n2", []),
            id="an unread peer",
        ),
        pytest.param(
            ["Ranks 17, 18 failed to pass monitoredBarrier in 5 ms", "", ""],
            ("hung", "n2", []),
            id="named ranks",
        ),
        pytest.param(
            [f"{TIMEOUT}\nCUDA out of memory. Tried to allocate 2 GiB", TIMEOUT],
            ("inconclusive", None, []),
            id="only the first error",
        ),
        pytest.param(
            [f"{stamped(-9, STOP)}", stamped(-5, closed_by(0))],
            ("disruption", "n0", []),
            id="a signal first",
        ),
        pytest.param(
            [stamped(-9, CRASH), stamped(-5, STOP)], ("inconclusive", "n0", []), id="a signal after"
        ),
        pytest.param(
            [Rank("", ended=-9), STOP], ("inconclusive", "n0", []), id="a signal after an exit"
        ),
        pytest.param(
            [stamped(-300, ILLEGAL), stamped(-2, OWN)],
            ("inconclusive", "n0", []),
            id="an error long after a crash",
        ),
    ],
)
def test_how_to_judge(texts, expected):
    found = why(logs(*texts))
    assert answer(found) == expected
    assert found.next_step


@pytest.mark.parametrize(
    ("log", "verdict"),
    [
        pytest.param(
            stamped(-900, OWN) + stamped(-10, STEPS), "inconclusive", id="caught long before"
        ),
        pytest.param(
            stamped(-3, OWN) + stamped(-1, STEPS), "workload", id="output flushed at exit"
        ),
        pytest.param(f"{OWN}\n{STEPS}", "workload", id="the same with no times"),
        pytest.param(f"{ECC}\n\r{BAR}\n{TIMEOUT}\n", "node", id="a bar drawn as it died"),
        pytest.param(f"{OWN}\n{BAR * 50}\n{TIMEOUT}\n", "inconclusive", id="a bar that went on"),
        pytest.param(f"0001-01-01T00:00:00Z {STEPS}{ECC}", "node", id="a time that was never set"),
        pytest.param(stamped(-9 * 3600, ECC), "node", id="a clock in the wrong zone"),
        pytest.param(f"{OWN}\n{STEPS}{TIMEOUT}\n", "inconclusive", id="something else ended it"),
        pytest.param(
            stamped(-5000, ECC) + stamped(-5, "saving"), "inconclusive", id="over an hour before"
        ),
    ],
)
def test_an_error_that_the_job_outlived_explains_nothing(log, verdict):
    assert why([Rank(log), Rank("")]).verdict == verdict


@pytest.mark.parametrize("after", [STEPS, "serving\n" * 200, stamped(0, "serving")])
def test_a_running_job_that_got_over_its_errors_has_not_failed(after):
    assert why([Rank(stamped(-600, f"{TIMEOUT}\n{ECC}") + after, None)]).verdict == "not-failed"


def test_ranks_that_time_out_in_different_calls_are_a_bug():
    def timed_out(rank, call, number=None):
        within = rank if number is None else number
        return f"[rank{rank}]: [Rank {within}] {TIMEOUT.replace('ALLREDUCE', call)}"

    calls = ["ALLREDUCE", "BROADCAST", "ALLREDUCE"]
    assert answer(why(logs(*(timed_out(8 * n, c) for n, c in enumerate(calls))))) == (
        "workload",
        "n1",
        [],
    )
    in_other_groups = (timed_out(8 * n, call, 0) for n, call in enumerate(calls))
    assert why(logs(*in_other_groups)).verdict == "inconclusive"


def test_a_rank_with_nothing_outstanding_never_entered():
    def dumped(rank, enqueued):
        counts = f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: 8"
        return f"[rank{rank}]: Received a dump signal from rank 0. {counts}\n{TIMEOUT}"

    assert answer(why(logs(dumped(0, 9), dumped(8, 9), dumped(16, 8)))) == ("hung", "n2", [])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"[1,9]<stderr>:{ECC}", ("node", "n2", ["n2"])),
        (f"(Worker pid=5, ip=10.0.0.2) {ECC}", ("node", "n2", ["n2"])),
        (f"train-2: {ECC}", ("node", "n2", ["n2"])),
        (f"[rank9]: {ECC}", ("node", "n2", ["n2"])),
        (ECC, ("inconclusive", None, [])),
    ],
)
def test_a_launchers_lines_belong_to_whoever_printed_them(line, expected):
    def role(name, index):
        keys = ("operator-name", "job-name", "job-role", "replica-index")
        return {
            f"training.kubeflow.org/{k}": v
            for k, v in zip(keys, ("mpi-operator", "train", name, index), strict=True)
        }

    launcher = Rank(line, labels=role("launcher", "") | {INDEX: ""}, gpus=0)
    workers = [Rank("", labels=role("worker", str(n))) for n in range(2)]
    assert answer(why([launcher, *workers])) == expected


@pytest.mark.parametrize(
    ("text", "blamed"),
    [
        (f"train-2: {ECC}", ["n2"]),
        (f"10.0.0.2: [rank17]: {ECC}", ["n2"]),
        (f"worker-a1: starting\nworker-a2: {ECC}", []),
        (f"worker-a1: starting\nworker-a1: {ECC}", ["n0"]),
        (
            f"RayTaskError(RuntimeError): ray::W.run() (pid=5, ip=10.0.0.2, repr=W)\n  f()\n{ECC}",
            ["n2"],
        ),
        (f"[rank0]: {TRACEBACK} (RANK 17)\n[rank0]:   f()\n[rank0]: {ECC}", ["n2"]),
        (f"{TRACEBACK} (RANK 17)\n  f()\nOSError: no\n  what(): {ECC}", ["n0"]),
        (f"{TRACEBACK} (RANK 17)\n  f()\n{TRACEBACK}\n  g()\n{ECC}", ["n0"]),
    ],
)
def test_a_pod_with_gpus_of_its_own_may_repeat_anothers_error(text, blamed):
    assert answer(why(logs(text, "", "")))[2] == blamed


@pytest.mark.parametrize(
    "line",
    [
        "preflight: uncorrectable ECC error count: 0",
        "no uncorrectable NVLink error detected",
        "retry_on=['uncorrectable ECC error encountered', 'GPU is lost']",
        "it restarts when a GPU is lost",
        f'request 7: prompt: "explain {ECC}"',
    ],
)
def test_the_mention_of_a_fault_blames_nobody(line):
    assert answer(why(logs(f"{line}\n{OWN}", closed_by(0)))) == ("workload", "n0", [])


def test_a_fault_in_a_running_pods_log_is_shown_and_fails_nothing():
    found = why([Rank(ECC, None), Rank("", None)])
    assert (answer(found), "n0" in found.summary) == (("not-failed", "n0", []), True)
    assert answer(why([Rank(ECC, None), Rank(TIMEOUT, None)])) == ("node", "n0", ["n0"])


def test_a_quote_is_credited_to_the_log_that_has_it():
    found = why(logs(closed_by(1), ""))
    assert "from train-0, about train-1" in repr(found)
    assert rows(found.evidence, "source", "pod") == [("log of train-0", "train-1")]


def test_the_quote_of_a_long_line_shows_what_matched():
    (quote,) = why(logs(f"{'frame ' * 250}token={'Zq8' * 90} {ECC}", "")).evidence["quote"]
    assert (ECC in quote, "Zq8" in quote) == (True, False)


def test_the_deciding_line_is_quoted_with_its_pod_rank_and_time():
    found = why(logs(closed_by(1), stamped(-3, f"[rank9]: {ECC}"), closed_by(1)))
    assert rows(found.evidence, "pod", "rank", "time", "quote")[0] == (
        "train-1",
        9,
        at(-3),
        f"[rank9]: {ECC}",
    )
    assert rows(found.log_groups, "names", "differs") == [
        ("train-1", True),
        ("train-0, train-2", False),
    ]
    assert found.next_step == "Reset the GPUs of n1, then restart the job."
    assert "Read the logs of 3 of 3 pods." in found.notes


def test_a_line_that_decides_in_two_ways_is_quoted_once():
    assert list(why(logs(closed_by(1), ECC, TIMEOUT)).evidence["quote"]) == [ECC]


def test_inconclusive_says_what_was_missing_and_what_would_settle_it():
    found = why(logs(closed_by(1), None))
    assert found.next_step.startswith("Attach the log of train-1")
    assert ("logs", "not captured") in [gap[:2] for gap in found.gaps]
    assert "flight-recorder" in why(logs(TIMEOUT, TIMEOUT)).next_step


def test_logs_can_be_left_out():
    assert why(logs(ECC), logs=False).verdict == "inconclusive"


def test_a_named_peer_is_read_before_the_limit_is_reached(monkeypatch):
    monkeypatch.setattr(source, "MOST_BYTES", 100)
    found = why([Rank(closed_by(7), ended=-5), *logs(*["x" * 50] * 6), Rank(ECC, ended=9)])
    assert answer(found) == ("node", "n7", ["n7"])
    assert "The logs of 6 pods were past the limit" in repr(found)


def as_folder(folder):
    return write_dump(folder / "dump", logs("{}", ECC))


def as_output(folder):
    objects = (write_dump(folder, logs(None, None)) / "all.json").read_text()
    text = (
        f"{objects}\n{marked('train-0', json.dumps(as_list(node('fake'))))}{marked('train-1', ECC)}"
    )
    (folder / "out.txt").write_text(text.replace("\n", "\r\n"), "utf-16")
    return folder / "out.txt"


def with_log_at(path):
    def write(folder):
        bundle = write_dump(folder / "bundle", logs(None, None))
        (bundle / path).parent.mkdir(parents=True)
        (bundle / path).write_text(ECC)
        with tarfile.open(folder / "bundle.tgz", "w:gz") as archive:
            archive.add(bundle, "bundle")
        return folder / "bundle.tgz"

    return write


@pytest.mark.parametrize(
    "write",
    [
        as_folder,
        as_output,
        with_log_at("cluster-resources/pods/logs/ml/train-1/main.log"),
        with_log_at("x/namespaces/ml/pods/train-1/main/main/logs/current.log"),
    ],
)
def test_every_kind_of_dump_gives_its_logs(tmp_path, write):
    cluster = opskit.load(write(tmp_path))
    found = opskit.investigate(cluster, "ml", "train")
    assert (answer(found), len(cluster.nodes())) == (("node", "n1", ["n1"]), 2)
    assert found.logs(pods=1)["train-1"].strip() == ECC


def test_a_large_dumps_logs_are_read_from_disk_when_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(imported, "_MOST_COPIED", 0)
    cluster = opskit.load(as_folder(tmp_path))
    assert opskit.investigate(cluster, "ml", "train").verdict == "node"
    (tmp_path / "dump/ml/train-1/logs.txt").unlink()
    assert "Load the dump again" in repr(opskit.investigate(cluster, "ml", "train"))


def test_what_a_kubelet_prints_in_place_of_a_log_is_a_gap():
    found = why(logs("unable to retrieve container logs for containerd://1f"))
    assert ("logs", "unreadable") in [gap[:2] for gap in found.gaps]


def test_a_snapshot_holds_logs_only_when_asked(tmp_path):
    cluster = dump(logs(closed_by(1), ECC))
    verdicts = []
    for with_logs in (False, True):
        opskit.snapshot(cluster, tmp_path / "s.gz", logs=with_logs)
        verdicts.append(opskit.investigate(opskit.load(tmp_path / "s.gz"), "ml", "train").verdict)
    assert verdicts == ["inconclusive", "node"]


def large_job(**logs):
    """Pod N ends N seconds after the first. The fault is on the node of one that ends late."""
    ranks = [Rank(logs.get(f"n{index}", TIMEOUT), ended=index) for index in range(130)]
    return ranks, node("n120", xid(79, -31))


def test_a_nodes_own_fault_spares_most_logs_of_a_large_job():
    ranks, broken = large_job(n120=ECC)
    found = why(ranks, broken)
    assert answer(found) == ("node", "n120", ["n120"])
    assert "Read the logs of 65 of 130 pods." in found.notes
    assert "--all-logs" in repr(found)
    assert "uncorrectable ECC" in repr(found)
    everything = why(ranks, broken, logs="all")
    assert "Read the logs of 130 of 130 pods." in everything.notes
    assert "--all-logs" not in repr(everything)


def test_all_logs_are_read_when_the_first_ones_dispute_the_fault():
    found = why(*large_job(n3=ECC, n100=ECC))
    assert sorted(answer(found)[2]) == ["n100", "n120", "n3"]
    assert "--all-logs" not in repr(found)


def test_all_logs_are_read_when_no_node_shows_a_timely_fault():
    ranks, _ = large_job(n100=ECC)
    assert answer(why(ranks, node("n120", xid(79, -86400))))[2] == ["n100"]


@pytest.mark.parametrize("fault", [-300, -125, -119, -31])
def test_sparing_blames_no_node_that_one_ranks_steps_would_clear(fault):
    steps = "".join(stamped(when, f"step {when + 200} loss 2.5") for when in range(-150, 0))
    ranks = [Rank("bye") for _ in range(130)]
    ranks[129] = Rank(steps, ended=5)
    broken = node("n20", xid(79, fault))
    assert answer(why(ranks, broken)) == answer(why(ranks, broken, logs="all"))


def test_an_early_fault_spares_no_log_unless_the_job_reported_it_too():
    ranks = [Rank(stamped(-2, OWN if index == 100 else "bye")) for index in range(130)]
    early = node("n20", xid(79, -300))
    assert answer(why(ranks, early)) == ("workload", "n100", [])
    ranks[20] = Rank(stamped(-299, ECC))
    found = why(ranks, early)
    assert answer(found) == answer(why(ranks, early, logs="all")) == ("node", "n20", ["n20"])
    assert "--all-logs" in repr(found)


def test_a_peer_that_the_first_logs_name_is_never_spared():
    found = why(*large_job(n3=closed_by(100), n100=ECC))
    assert sorted(answer(found)[2]) == ["n100", "n120"]
