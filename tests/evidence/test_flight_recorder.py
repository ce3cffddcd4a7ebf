"""PyTorch's flight-recorder dumps."""

import json
import pickle
from pathlib import Path

import pytest

from opskit.evidence import pickles
from tests.evidence.test_attached import N1, OFF_THE_BUS, TWO, kernel
from tests.support.incidents import STEPS, TIMEOUT, Rank, answer, stamped, why
from tests.support.objects import at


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


def made(seconds, number=7, **more):
    return [entry(number, time_created_ns=int(at(seconds).timestamp() * 1e9), **more)]


FOUR = [Rank(gpus=1)] * 4
LAST_WEEK = -7 * 86400


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b""])
def test_a_damaged_dump_is_no_sign_against_its_rank(damage):
    files = dumps(WAITS, WAITS, WAITS, WAITS)
    found = why(FOUR, files=files | {"trace_rank_2": damage(files["trace_rank_2"])})
    assert answer(found) == ("inconclusive", None, [])
    assert [gap.source for gap in found.gaps if gap.cause == "unreadable"] == ["trace_rank_2"]


@pytest.mark.parametrize("when", [LAST_WEEK, 3600])
def test_another_runs_dumps_are_only_a_lead(when):
    files = dumps(made(when), made(when), made(when), [])
    found = why(FOUR, files=files)
    assert answer(found) == ("inconclusive", "n3", [])
    assert "when this attempt was not running" in found.summary
    hang = [Rank(TIMEOUT, gpus=1), Rank("", 137, 30, gpus=1), *[Rank(TIMEOUT, gpus=1)] * 2]
    assert answer(why(hang, files=files)) == ("hung", "n1", [])


def test_a_dump_that_an_earlier_run_left_counts_as_missing():
    now, old = made(-600), made(LAST_WEEK, 9000)
    found = why(FOUR, files=dumps(now, old, now, now))
    assert (answer(found), "It left no dump" in found.summary) == (("hung", "n1", []), True)


@pytest.mark.parametrize(
    ("dumped", "worked", "verdict"),
    [(LAST_WEEK, -900, "not-failed"), (-3000, -5, "not-failed"), (-900, -900, "hung")],
)
def test_a_running_job_hangs_only_if_it_has_done_nothing_since(dumped, worked, verdict):
    running = [Rank(stamped(worked, STEPS), None, gpus=1)] * 3
    found = why(running, files=dumps(made(dumped), made(dumped), []))
    assert (found.verdict, f"end at {at(dumped):%Y-%m-%d %H:%M}" in repr(found)) == (verdict, True)


@pytest.mark.parametrize(("exit_code", "advised"), [(None, True), (1, False)])
def test_a_stack_is_asked_only_of_a_process_that_lives(exit_code, advised):
    found = why([Rank(gpus=1), Rank(exit=exit_code, gpus=1)], files=dumps(WAITS, []))
    assert found.summary.startswith("It stalled on n1.")
    assert ("py-spy" in found.next_step) == advised


def doubled(times):
    value = ()
    for _ in range(times):
        value = (value, value)
    return pickle.dumps(value, 2)[2:-1]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(b"}r\xff\xff\xff\x7f", id="a huge place in the memo"),
        pytest.param(b"})" + b"\x85" * 2_000_000 + b"Ns", id="a key too deep to hash"),
        pytest.param(b"}" + doubled(60) + b"Ns", id="a key too wide to hash"),
        pytest.param(b"}X\x01\0\0\0a" + doubled(60) + b"s", id="a value too wide to write"),
    ],
)
def test_a_pickle_that_would_end_the_process_is_only_a_gap(monkeypatch, body):
    monkeypatch.setattr(pickles, "MOST_SECONDS", 1)
    files = {"trace_rank_0": b"\x80\x02" + body + b"."}
    found = why(FOUR, files=dumps(WAITS, WAITS, WAITS, []) | files)
    assert answer(found) == ("hung", "n3", [])
    assert [gap.source for gap in found.gaps if gap.cause == "unreadable"] == ["trace_rank_0"]
