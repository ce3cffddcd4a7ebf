"""Jobs that run, and hang or lag."""

from datetime import timedelta

import numpy as np
import pytest

import opskit
from benchmarks import pace as synthetic
from opskit.metrics.series import moment
from opskit.metrics.signals import Signal
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.gpus import Pause, Training, Trouble
from tests.support.incidents import answer
from tests.support.past import HOUR, INDEX, MINUTE

LATELY = (-2 * HOUR, 0, 60)


def hang(trouble=Trouble.STUCK_ON_HOST, ranks=(11,), since=HOUR - 15 * MINUTE, **more):
    return Training(16, trouble=trouble, ranks=ranks, since=since, **more)


def lag(trouble, **more):
    return Training(16, trouble=trouble, ranks=[11], since=HOUR / 2, slower=1.15, **more)


@pytest.fixture
def lately(past):
    return past.scrape(LATELY)


@pytest.mark.parametrize(
    ("training", "says"),
    [
        (hang(), "GPU 3 has been idle since"),
        (hang(Trouble.LOST), "GPU 3 stopped reporting"),
        (hang(Trouble.STUCK_IN_KERNEL, since=HOUR / 2, head_start=240), "stopped working before"),
        (hang(uses_tensor_cores=False), "GPU 3 has been idle since"),
        (hang(since=0, start_up=HOUR * 2, head_start=0), "not-failed"),
    ],
)
def test_a_hang_names_the_rank_that_stopped_first(lately, training, says):
    nodes = lately.running(training)
    found = lately.why()
    if says == "not-failed":  # It has yet to load.
        assert found.verdict == says
        return
    assert (answer(found), list(found.evidence["rank"])) == (("hung", nodes[1], []), [11])
    assert says in found.summary
    last = found.activity.groupby("rank")["state"].agg(lambda states: states.iloc[-3])
    assert set(last.drop(11)) == {"waiting"}


def test_a_hang_in_which_no_rank_stands_out(lately):
    lately.running(hang(Trouble.STUCK_IN_KERNEL))
    found = lately.why()
    assert answer(found) == ("hung", None, [])
    assert "none stopped before the rest" in found.summary
    assert "flight-recorder" in found.next_step


@pytest.mark.parametrize("uses_tensor_cores", [True, False])
@pytest.mark.parametrize("hours", [14, 60])
def test_a_hang_since_last_night_with_the_xid_that_began_it(past, hours, uses_tensor_cores):
    age, began = hours * HOUR, -10 * HOUR
    past.scrape((-age, 0, 240), (began - HOUR, began + HOUR, 60), LATELY)
    training = hang(Trouble.STUCK_IN_KERNEL, since=age + began, uses_tensor_cores=uses_tensor_cores)
    nodes = past.running(training, age, {(1, 3): past.xid((began, 79))})
    found = past.why()
    assert answer(found) == ("node", nodes[1], nodes[1:])
    assert found.summary.startswith(f"{nodes[1]} stalled it. XID 79")
    assert abs(found.timeline.query("kind == 'fault'")["offset"].iloc[0]) <= 60


@pytest.mark.parametrize(("age", "since"), [(90, 5), (90, 12), (300, 183), (300, 175)])
def test_a_hang_with_only_minutes_of_work_in_sight(past, age, since):
    past.scrape((-6 * HOUR, 0, 60))
    past.running(hang(Trouble.STUCK_IN_KERNEL, since=since * MINUTE), age * MINUTE)
    found = past.why()
    assert found.verdict == "hung"
    began = past.now - (age - since) * MINUTE
    assert abs(found.evidence["time"][0].timestamp() - began) < 5 * MINUTE


def test_spinning_with_nothing_to_compare_with_is_not_called_work(lately):
    lately.running(hang(Trouble.STUCK_IN_KERNEL, since=0, start_up=0), 90 * MINUTE)
    found = lately.why()
    assert (found.verdict, "Waiting looks the same" in found.summary) == ("not-failed", True)


@pytest.mark.parametrize(("use", "tensor"), [(80, 0.035), (100, 0.02), (60, 0)])
def test_a_light_and_steady_phase_is_no_hang(lately, use, tensor):
    class Decoding(Training):
        def readings(self, ages):
            light = {Signal.POWER: 330, Signal.TENSOR: tensor, Signal.UTILISATION: use}
            usual = super().readings(ages)
            return usual | {s: np.where(ages > HOUR, v, usual[s]) for s, v in light.items()}

    lately.running(Decoding(16), 90 * MINUTE)
    assert lately.why().verdict == "not-failed"


def test_a_job_that_never_got_past_its_first_collective(lately):
    nodes = lately.running(hang(since=60))
    assert answer(lately.why()) == ("hung", nodes[1], [])


@pytest.mark.parametrize(
    ("trouble", "cause", "action"),
    [
        (Trouble.HOT, "throttled for heat", "cordon"),
        (Trouble.CAPPED, "a power limit", ""),
        (Trouble.STARVED, "the data loader", ""),
    ],
)
def test_a_straggler_and_its_likely_cause(lately, trouble, cause, action):
    nodes = lately.running(lag(trouble, stages=(1.1, 0.9)))
    found = lately.why()
    assert (answer(found), list(found.evidence["rank"])) == (("slow", nodes[1], []), [11])
    assert (cause in found.summary, found.next_action) == (True, action)
    assert abs(found.evidence["time"][0].timestamp() - (lately.now - HOUR / 2)) < 4 * MINUTE
    assert set(found.activity.query("state == 'slow'")["rank"]) == {11}


@pytest.mark.parametrize("most", [0, 1, 300, np.inf], ids=["none", "one", "a burst", "ongoing"])
def test_a_slump_is_a_nodes_only_if_its_link_errors_came_with_it(lately, most):
    replays, has_errors = np.clip(lately.ages + 30 * MINUTE, 0, most), most == np.inf
    training = Training(16, pauses=[(Pause.EVALUATE, 60 * MINUTE, HOUR)])
    nodes = lately.running(
        training, 90 * MINUTE, {(0, 2): {"DCGM_FI_DEV_PCIE_REPLAY_COUNTER": replays}}
    )
    found = lately.why()
    assert answer(found) == (("slow", nodes[0], []) if has_errors else ("not-failed", None, []))
    assert "about 60% of" in found.summary


@pytest.mark.parametrize(
    ("training", "says"),
    [
        (Training(16), "none lags behind its peers"),
        (Training(16, stages=(1.2, 0.8), stages_spin=False), "none lags behind its peers"),
        (Training(16, pauses=[(Pause.SAVE_ON_RANK_0, HOUR - 720, HOUR)]), "as in a checkpoint"),
        (Training(16, pauses=[(Pause.EVALUATE_ON_RANK_0, HOUR / 2, HOUR)]), "No pod has failed"),
        (Training(16, pauses=[(Pause.GENERATE, HOUR / 2, HOUR)]), "No pod has failed"),
        (Training(16, start_up=3 * HOUR), "have been idle since"),
        (Training(2, trouble=Trouble.HOT, ranks=[1], slower=2), "too few peers"),
    ],
)
def test_what_is_neither(lately, training, says):
    lately.running(training)
    found = lately.why()
    assert (found.verdict, says in found.summary, found.gaps) == ("not-failed", True, ()), found


def test_a_pause_like_the_earlier_ones_is_no_hang(lately):
    pauses = [(Pause.SAVE_EVERYWHERE, at * MINUTE, 25 * MINUTE) for at in (20, 87)]
    lately.running(Training(16, pauses=pauses), 110 * MINUTE)
    assert "as in a checkpoint" in lately.why().summary


@pytest.mark.parametrize("gpus", [8, 0])
def test_a_job_that_has_just_begun_does_not_blame_the_exporter(past, gpus):
    past.bed.pod(past.bed.node(), gpus, labels={"job-name": "train"}, status=m.running())
    summary = past.why().summary
    assert "It has only just begun" in summary if gpus else "GPU" not in summary


def test_a_service_may_rest(lately):
    resting = Training(16, pauses=[(Pause.SAVE_EVERYWHERE, 20 * MINUTE, HOUR)])
    lately.running(resting, labels={"ray.io/cluster": "train"})
    assert lately.why().verdict == "not-failed"


def test_series_that_have_stopped_prove_nothing(past):
    past.scrape((-HOUR, -20 * MINUTE, 60)).running(Training(16))
    found = past.why()
    assert (found.verdict, [gap.cause for gap in found.gaps]) == ("not-failed", ["stale"])


def test_a_hang_outranks_a_failure_that_the_job_got_over(lately):
    nodes = lately.running(hang())
    failed = m.exited(137, "OOMKilled", moment(lately.now - 2 * HOUR), moment(lately.now - HOUR))
    lately.bed.pod(nodes[0], 8, labels={"job-name": "train", INDEX: "0"}, status=failed)
    assert answer(lately.why()) == ("hung", nodes[1], [])


def test_how_it_ran_earlier(lately):
    lately.running(
        Training(16, pauses=[(Pause.SAVE_EVERYWHERE, 20 * MINUTE, 40 * MINUTE)]), 2 * HOUR
    )
    assert (lately.why(at="65m").verdict, lately.why().verdict) == ("hung", "not-failed")


def test_a_snapshot_keeps_the_onset_of_an_old_hang(past, tmp_path):
    past.scrape((-60 * HOUR, 0, 240), LATELY).running(hang(since=50 * HOUR), 60 * HOUR)
    opskit.snapshot(past.connect(), tmp_path / "s.json.gz")
    found = opskit.investigate(opskit.load(tmp_path / "s.json.gz"), past.namespace, "train")
    onset = found.timeline.query("kind == 'stall'")["time"].iloc[0].timestamp()
    assert abs(onset - (past.now - 10 * HOUR)) <= 300


def test_a_snapshot_keeps_a_running_jobs_series(lately, tmp_path):
    nodes = lately.running(lag(Trouble.HOT))
    opskit.snapshot(lately.connect(), tmp_path / "s.json.gz")
    found = opskit.investigate(opskit.load(tmp_path / "s.json.gz"), lately.namespace, "train")
    assert answer(found) == ("slow", nodes[1], [])


def test_the_queries_do_not_grow_with_the_job(lately, monkeypatch):
    lately.running(Training(8), job="small")
    lately.running(Training(48), job="large")
    sent = {}
    for job in ("small", "large"):
        cluster, sent[job] = lately.connect(), []
        send = cluster.store.client._send

        def counted(request, deadline, send=send, job=job):
            sent[job].append(request.path)
            return send(request, deadline)

        monkeypatch.setattr(cluster.store.client, "_send", counted)
        assert "none lags" in opskit.investigate(cluster, lately.namespace, job).summary
    assert sorted(sent["small"]) == sorted(sent["large"]) != []


@pytest.mark.parametrize("jobs", [400, pytest.param(8000, marks=pytest.mark.soak)])
@pytest.mark.timeout(1200)
def test_synthetic_jobs(jobs):
    tally = synthetic.score(range(jobs))
    hangs, stragglers, flagged = synthetic.rates(tally)
    assert tally["hang", "innocent"] <= tally["hang"] / 500
    assert (hangs >= 0.95, stragglers >= 0.95, flagged <= 0.01) == (True, True, True)


def test_a_healthy_jobs_activity_is_read_once_however_long_that_takes(lately, monkeypatch):
    lately.running(Training(8))
    cluster, asked, began = lately.connect(), [], moment(lately.now)
    send = cluster.store.client._send

    def noted(request, deadline):
        asked.append(dict(request.params).get("query", ""))
        return send(request, deadline)

    monkeypatch.setattr(cluster.store.client, "_send", noted)
    monkeypatch.setattr(cluster, "now", lambda: began + timedelta(seconds=30 * bool(asked)))
    assert "none lags" in opskit.investigate(cluster, lately.namespace, "train").summary
    assert sum("DCGM_FI_DEV_GPU_TEMP" in query for query in asked) == 1
