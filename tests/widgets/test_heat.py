import pandas as pd
import pytest

import opskit
from opskit import widgets
from opskit.errors import InvalidInput
from opskit.sandbox.process import until
from opskit.sandbox.simulated.gpus import Training, Trouble
from opskit.widgets.kit.elements import h
from opskit.widgets.pages.heat import heat_map
from tests.support.objects import at
from tests.support.past import HOUR
from tests.support.screen import walk


def having(screen, name):
    return [element for element, _ in screen.find(lambda each: name in each.classes)]


def test_each_rank_has_a_row_that_shows_its_state(demo, show):
    screen = show(widgets.JobTriage(demo, "research/speech-large"))
    screen.says("It stalled on gpu-030", "◀ rank 21, GPU 5")
    ends = {
        strip.attributes["title"]: strip.attributes["style"]
        .rpartition("--heat-")[2]
        .partition(")")[0]
        for strip in having(screen, "strip")
    }
    assert (len(ends), ends.pop("rank 21, GPU 5")) == (32, "idle")
    assert set(ends.values()) <= {"waiting", "unknown"}


def test_a_large_job_is_folded_around_its_suspect():
    gpus = pd.DataFrame({"rank": range(1024)}).astype("Int64")
    gpus = gpus.assign(
        node=[f"n{rank // 8}" for rank in range(1024)], gpu="0", work=1, state="idle"
    )
    activity = gpus.merge(pd.DataFrame({"time": [at(0), at(60)]}), how="cross")
    events = pd.DataFrame({"time": [at(30)], "kind": "fault", "node": "n70", "what": "<b>XID"})
    drawn = [each for each, _ in walk(h("", *heat_map("GPUs", activity, events, gpus[563:564])))]
    titles = [each.attributes["title"] for each in drawn if "title" in each.attributes]
    assert len(titles) < 25
    assert {"rank 563, GPU 0", "2026-03-01 03:00:30: <b>XID"} <= set(titles)


def test_a_job_of_yesterday_is_found_by_its_name_alone(demo, show):
    screen = show(widgets.JobTriage(demo))
    screen.enter("find", "vlm-pretrain")
    screen.says("gpu-003 killed it", "has been rebooted or repaired since", "GPUs by rank")
    assert not screen.controls("Reboot gpu-003…")


def test_a_time_needs_a_job(demo):
    with pytest.raises(InvalidInput, match="Give `job` too"):
        widgets.JobTriage(demo, at="2h")


def test_a_plan_for_a_straggler_outlasts_the_next_verdict(past, show):
    hot = Training(16, trouble=Trouble.HOT, ranks=[9], since=HOUR / 2)
    node = past.scrape((-HOUR, 0, 60)).running(hot)[1]
    screen = show(widgets.JobTriage(past.connect(), f"{past.namespace}/train"))
    screen.press(f"Cordon {node}…")
    screen.path(f"Confirm: Cordon {node}")
    job = screen.view._home._job
    before = job.why
    job.reload()
    until(lambda: job.why is not before)
    screen.settle().confirm(f"Cordon {node}", node)
    until(lambda: past.bed.cordoned(node))


def test_a_nodes_map_marks_its_faults_and_actions(past, show):
    node = past.bed.node()
    past.gpus(node, more={2: past.xid((-HOUR / 2, 79))})
    cluster = past.connect()
    opskit.plan(cluster, "cordon", node, reason="for the vendor").run()
    screen = show(widgets.NodeDetail(cluster, node))
    screen.says("GPUs, the last day")
    titles = " ".join(mark.attributes.get("title", "") for mark in having(screen, "mark"))
    assert ("XID 79" in titles, "cordon" in titles, len(having(screen, "strip"))) == (True, True, 8)


def test_find_says_that_the_store_could_not_be_asked(past, show):
    screen = show(widgets.JobTriage(past.connect(headers={})))
    screen.enter("find", "vlm-pretrain")
    screen.says("A job that is gone could not be looked for", "refused the credentials")
