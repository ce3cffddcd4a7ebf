import re
from unittest.mock import Mock

import pandas as pd
import pytest

import opskit
from opskit import widgets
from opskit.cluster.base import Change
from opskit.model.decoding import from_json
from opskit.model.kinds import EVENTS, JOURNALS
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.stories.incidents import write_dumps
from opskit.widgets.kit.elements import h
from opskit.widgets.pages.triage.timeline import lanes_of, timeline
from tests.support.faults import kill
from tests.support.objects import at, event
from tests.support.screen import text_of, walk

PEER = "[rank72]: NCCL WARN NET/IB: got completion from peer 10.244.17.10<40123> with error 12"


@pytest.fixture
def triage(demo, show, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return show(widgets.JobTriage(demo))


def find(screen, text):
    screen.enter("find", text)
    return screen.settle()


def journal(state, version):
    labels = {JOURNALS.label: state}
    return {"metadata": m.metadata("locks/a", labels=labels, resourceVersion=version)}


def selected(screen):
    return list(screen.view.selected["node"])


def test_it_opens_on_the_verdict_then_the_next_step_then_the_evidence(triage):
    story = (
        "gpu-017 killed it",
        "Next: Reboot",
        "GPU has fallen off",
        "Timeline",
        "Placement|32 ·",
    )
    places = [re.search(part, triage.text).start() for part in story]
    assert (places, selected(triage)) == (sorted(places), ["gpu-017"])


def test_a_pasted_error_selects_the_peer_and_never_the_reporter(triage):
    triage.view.select("node", ["gpu-003"])
    find(triage, "[rank72]: Watchdog caught collective operation timeout")
    triage.says("reporter gpu-009", "names no peer")
    assert selected(triage) == ["gpu-003"]
    find(triage, PEER).says("peer, selected gpu-017", "reporter gpu-009")
    assert selected(triage) == ["gpu-017"]


@pytest.mark.parametrize(
    "text",
    ["rank 26", "llama-70b-node-0-3", "pod/llama-70b-node-0-3", "GPU-003", "10.244.3.10"],
)
def test_whatever_names_one_pod_selects_it(triage, text):
    assert selected(find(triage, text)) == ["gpu-003"]


@pytest.mark.parametrize(
    "text",
    [
        "26",
        "rank 9999",
        "it broke",
        "ranks 1, 9",
        "lama-70b",
        "gpu-050",
        "peer 10.244.38.11 said no",
    ],
)
def test_anything_else_leaves_the_selection_alone(triage, text):
    assert selected(find(triage, text)) == ["gpu-017"]


@pytest.mark.parametrize("typo", ["reserch/whisper-v4", "wisper-v4", "whisper", "whisper-v4-99"])
def test_a_typo_is_one_click_from_its_job(triage, typo):
    find(triage, typo).says("Did you mean", "gpu-017 killed it")
    triage.press("research/whisper-v4")
    triage.says("gpu-022 killed it", "Reset GPUs on gpu-022…")
    assert "Did you mean" not in triage.text


def test_a_bare_number_is_read_both_ways_where_it_can_be(triage):
    find(triage, "17").says("rank 17 match gpu-002", "node rank 17 match gpu-017")
    assert selected(find(triage, "200")) == ["gpu-025"]


def test_an_error_that_names_nobody_is_looked_for_in_the_logs(triage):
    find(triage, "CUDA error: unspecified launch failure").says(
        "Logged by Line llama-70b-node-0-17"
    )


def test_a_blamed_node_says_so_on_its_own_page(cluster, show):
    screen = show(widgets.NodeDetail(cluster, "gpu-022"))
    screen.says("Blamed for research/whisper-v4", "Suggested: Reset GPUs")
    assert "No findings" not in screen.text


def test_a_check_that_could_not_run_does_not_hide_a_verdicts_advice(cluster, show, monkeypatch):
    def scan(*args, **kwargs):
        table = opskit.scan(*args, **kwargs)
        table.attrs["unchecked"] = {"events": "They are forbidden."}
        return table

    monkeypatch.setattr("opskit.widgets.pages.node.page.scan", scan)
    screen = show(widgets.NodeDetail(cluster, "gpu-022"))
    screen.says("Not checked (events)", "Suggested: Reset GPUs")


def test_a_miss_lists_every_job_with_the_failed_first(triage):
    states = [row[1] for row in find(triage, "xyzzy").rows("Jobs")]
    assert (len(states), states[:11]) == (21, ["Failed"] * 11)


def test_another_jobs_pod_opens_that_job_on_that_pod(triage):
    find(triage, "whisper-v4-1").says("gpu-022 killed it")
    assert selected(triage) == ["gpu-021"]


def test_nothing_outlives_its_job(cluster, show):
    screen = show(widgets.JobTriage(cluster))
    screen.press("Reboot gpu-017…")
    screen.path("Confirm: Reboot gpu-017")
    screen.in_grid("Placement", "filter", text="gpu-01")
    screen.press("Live")
    screen.enter("attach", "nowhere")
    screen.press("Room to restart?")
    screen.says("A restart needs", "There is no nowhere", "No row passes")
    find(find(screen, "lama-70b"), "research/llama-70b").says("32 · 1 selected")
    left = ("Confirm", "A restart needs", "nowhere", "No pod is Running", "Did you mean")
    assert [each for each in left if each in screen.text] == []


def test_live_and_back_keeps_the_selection(triage):
    triage.press("Live")
    triage.says("No pod is Running or Pending")
    triage.press("Placed")
    assert selected(triage) == ["gpu-017"]


def test_files_are_attached_by_path_or_by_upload(triage, tmp_path):
    write_dumps(tmp_path)
    find(triage, "moe-pretrain").says("Attach the flight-recorder dumps")
    triage.enter("attach", '"flight-recorder"')
    triage.says("moe-pretrain-2 (rank 19): It never arrived", "The job stalled here")
    box = triage.find(lambda each: each.attributes.get("type") == "file")[0][1]
    log = b"[5.000000] watchdog: BUG: soft lockup - CPU#1\n"
    for offset in (0, 20):
        chunk = log[offset:] if offset else log[:20]
        triage.send(box, chunk, name="../gpu-026.dmesg", size=len(log), offset=offset, last=False)
    assert "Attach the kernel log of gpu-026" in triage.settle().text
    triage.send(box, name="huge.log", size=2**40, offset=0, last=True)
    triage.says("Follow up what the kernel log of gpu-026 shows", "flight-recorder, gpu-026.dmesg")
    triage.says("huge.log is over 256 MiB")
    uploaded = triage.view._home._job._files.paths[-1]
    triage.press("Detach all")
    triage.says("Attach the flight-recorder dumps")
    assert (uploaded.exists(), (tmp_path / "flight-recorder").exists()) == (False, True)


def test_the_timeline_marks_a_stall_and_no_pod_for_what_all_logged(triage, tmp_path):
    find(triage, "moe-pretrain").says("A collective timed out, as in 3 other logs")
    write_dumps(tmp_path)
    triage.enter("attach", "flight-recorder")
    triage.says("gpu-026 node rank 2 0 s exited with code 1 undated It never arrived")


def test_the_odd_log_is_open_and_like_lanes_are_folded(triage):
    folds = {
        text_of(each.children[0]): "open" in each.attributes
        for each, _ in triage.find(lambda each: each.tag == "details")
    }
    assert [said.split(" · ")[1].strip() for said in folds if folds[said]] == [
        "1 pod, unlike the rest"
    ]
    triage.says("29 nodes alike", "-4 s XID 79", "-7 days NVSentinel")


def test_the_report_is_named_for_its_job_and_opens_from_a_link(triage, tmp_path):
    triage.press("Save report")
    triage.settle()
    (page,) = tmp_path.glob("incident-research-llama-70b-*.html")
    assert triage.press(page.name)["file"]["text"] == page.read_text()
    assert triage.press("Markdown")["file"]["text"] == page.with_suffix(".md").read_text()


def test_a_pending_job_leads_to_why(triage):
    find(triage, "mixtral-eval").press("Why is it Pending?")
    triage.says("Scheduler cache", "Waiting: 2 pods of 4 GPUs")


@pytest.mark.parametrize("job", ["whisper-v4", "research/whisper-v4-0"])
def test_a_job_is_given_as_released(demo, show, job):
    assert "gpu-022 killed it" in show(widgets.JobTriage(demo, job)).text


def test_a_wrong_job_leaves_the_list_on_screen(demo, show):
    screen = show(widgets.JobTriage(demo, "research/lama-70b"))
    screen.says("Did you mean 'llama-70b'")
    assert list(screen.view.selected["rack"]) == []
    screen.pick("Jobs", "research/tokenizer")
    screen.says("ran out of memory")


def test_a_later_attempt_is_offered_and_does_not_take_the_screen(bed, show):
    def fail(uid, began):
        labels = {"job-name": "train", "batch.kubernetes.io/controller-uid": uid}
        bed.pod(host, 8, labels=labels, status=m.exited(1, "", at(began), at(began + 60)))

    host = bed.node()
    fail("first", 0)
    screen = show(widgets.JobTriage(bed.connect(), f"{bed.namespace}/train"))
    fail("second", 600)
    screen.says("attempt 1 ·", "Attempt 2 has followed this one")
    screen.press("Attempt 2")
    screen.says("attempt 2 ·")


def failed_job(bed):
    host = bed.node()
    bed.pod(host, 8, labels={"job-name": "train"}, status=m.exited(1, "", at(0), at(60)))
    return host, f"{bed.namespace}/train"


def test_the_placement_notices_that_a_runner_has_died(bed, show):
    (host, job), dying = failed_job(bed), bed.connect(lease=2)
    running = opskit.plan(dying, "reboot", host, reason="x", route="manual").start()
    until(lambda: running.record.signal)
    screen = show(widgets.JobTriage(bed.connect(), job))
    screen.says("Reboot: running")
    kill(dying)
    screen.says("Reboot: stalled")
    until(lambda: running.done)


@pytest.mark.parametrize(
    ("kind", "old", "new", "again"),
    [
        (EVENTS, None, event("Pod", "other", "Pulled", "", at(0), namespace="other"), False),
        (EVENTS, None, event("Node", "gpu-063", "KernelOops", "", at(0)), False),
        (JOURNALS, journal("open", "1"), journal("open", "2"), False),
        (EVENTS, None, event("Pod", "any", "Killing", "", at(0), namespace="research"), True),
        (EVENTS, None, event("Node", "gpu-017", "KernelOops", "", at(0)), True),
        (JOURNALS, None, journal("open", "1"), True),
        (JOURNALS, journal("open", "1"), journal("finished", "2"), True),
    ],
)
def test_a_busy_fleet_does_not_have_a_job_judged_again(triage, monkeypatch, kind, old, new, again):
    judged = Mock(wraps=opskit.investigate)
    monkeypatch.setattr("opskit.widgets.pages.triage.job.investigate", judged)
    old, new = (each and from_json(kind.record, each) for each in (old, new))
    triage.view._hear(Change(kind, old, new))
    triage.settle()
    assert judged.called == again


def events(*offsets, node="n0"):
    zero = pd.Timestamp("2026-01-01 03:00", tz="UTC")
    rows = [(zero + pd.Timedelta(seconds=s), s, "exit", node, "", "exited") for s in offsets]
    return pd.DataFrame(rows, columns=["time", "offset", "kind", "node", "pod", "what"])


@pytest.mark.parametrize("offsets", [[0], [0, 0], [0, 6], [-2000, 0, 600], [-9e5, 0], [0, 4e6]])
def test_an_axis_has_a_few_round_ticks_and_holds_every_mark(offsets):
    nobody = pd.DataFrame(columns=["pod", "node", "rank"])
    drawn = h("", *timeline(events(*map(int, offsets)), nobody, []))
    axis, *lanes = (each for each, _ in walk(drawn) if "track" in each.classes)
    ticks = [text_of(tick) for tick in axis.children]
    assert 2 <= len(ticks) == len(set(ticks)) <= 6
    assert all(re.fullmatch(r"[+-]?\d+ (s|min|h|days)", tick) for tick in ticks)
    marks = [mark for mark in lanes[0].children if "mark" in mark.classes]
    assert len(marks) == len(set(offsets))
    assert all(0 <= float(mark.attributes["style"][5:-1]) <= 100 for mark in marks)


@pytest.mark.parametrize("dated", [True, False])
def test_a_long_timeline_says_what_it_leaves_out(dated):
    table = pd.concat(events(n, node=f"n{n}").assign(what=f"exit {n}.") for n in range(300))
    table = table if dated else table.assign(offset=None)
    placement = pd.DataFrame(columns=["pod", "node", "rank"])
    text = text_of(h("", *timeline(table, placement, [])))
    assert (text.count("exit "), "248 more" in text, "Not drawn: 44" in text) == (256, True, True)


def test_a_suspect_is_never_folded(demo):
    why = opskit.investigate(demo, "research", "llama-70b")
    groups = lanes_of(why.timeline, why.placement, ["gpu-020"])
    assert ([lane.node for lane in groups[0]], len(groups[-1])) == (["gpu-020"], 29)
