import re
from html import escape as html_escape

import pytest
from markdown_it import MarkdownIt

import opskit
from benchmarks.incidents import evaluate, investigate
from opskit.errors import InvalidInput, NotFound
from opskit.sandbox import manifests as m
from tests.support.objects import at, event, node, pod, recording, rows

JOB = {"nvcre.nvidia.com/job": "train"}
HOSTILE = "<img src=x onerror=alert(1)> **b** [l](http://x) | =1+1 $x$"


def test_the_demo_story(cluster):
    why = opskit.investigate(cluster, "research", "llama-70b-node-0-3")
    assert why.verdict is opskit.Verdict.NODE
    assert rows(why.suspects, "node", "blamed") == [
        ("gpu-017", True),
        ("gpu-005", False),
        ("gpu-009", False),
    ]
    assert rows(why.timeline.head(3), "offset", "kind", "node") == [
        (-7 * 86400 - 4, "fault", "gpu-005"),
        (-4, "fault", "gpu-017"),
        (0, "exit", "gpu-009"),
    ]
    logs = why.logs(pods=2, lines=1)
    assert list(logs) == ["llama-70b-node-0-17", "llama-70b-node-0-9"]
    assert logs["llama-70b-node-0-17"] == "[rank139]: NVML reports: GPU is lost\n"
    assert "needs 32 nodes with 8 GPUs free; 44 healthy" in why.room_to_restart()


@pytest.mark.parametrize(
    ("job", "verdict"),
    [
        ("tokenizer", "workload"),
        ("diffusion-xl", "disruption"),
        ("vision-train", "inconclusive"),
        ("rlhf", "not-failed"),
        ("gemma-sft", "node"),
        ("whisper-v4", "node"),
        ("moe-pretrain", "inconclusive"),
    ],
)
def test_the_other_stories(cluster, job, verdict):
    assert opskit.investigate(cluster, "research", job).verdict == verdict


@pytest.mark.parametrize(
    ("job", "step"),
    [
        ("llama-70b", "Reboot gpu-017"),
        ("gemma-sft", "Reboot gpu-055"),
        ("whisper-v4", "Reset the GPUs of gpu-022"),
    ],
)
def test_a_story_of_a_broken_node_ends_in_its_repair(cluster, job, step):
    assert opskit.investigate(cluster, "research", job).next_step.startswith(step)


def test_a_misspelt_job_suggests_the_right_one(cluster):
    with pytest.raises(NotFound, match="Did you mean 'llama-70b'"):
        opskit.investigate(cluster, "research", "lama-70b")


@pytest.mark.parametrize("incidents", [100, pytest.param(2000, marks=pytest.mark.soak)])
def test_synthetic_incidents(incidents):
    share = evaluate(range(incidents), [investigate])[0]["investigate"]
    assert min(share["verdict"], share["suspect"]) >= 0.999
    assert share["false"] <= 0.002


def failed(name, host, seconds, labels=JOB, **meta):
    return pod(name, host, labels, m.exited(1, "", at(-7200), at(seconds)), **meta)


def broken(name, seconds, **options):
    return node(name, m.xid(name, 79, "gone", "RESTART_BM", at(seconds)), **options)


@pytest.mark.parametrize(
    ("seconds", "verdict"),
    [(-86400, "inconclusive"), (-600, "node"), (45, "node"), (1200, "inconclusive")],
)
def test_only_a_fault_around_the_first_exit_is_blamed(seconds, verdict):
    cluster = recording(broken("a", seconds), node("b"), failed("p0", "a", 0), failed("p1", "b", 9))
    why = opskit.investigate(cluster, "ml", "train")
    assert (why.verdict, why.suspects["node"][0]) == (verdict, "a")


def test_suspects_that_share_a_rack_and_ties_on_the_timeline():
    rack = {"topology.kubernetes.io/rack": "r1"}
    nodes = [broken(name, -5, labels=rack) for name in "ab"]
    why = opskit.investigate(
        recording(*nodes, failed("p0", "a", 0), failed("p1", "b", 3)), "ml", "train"
    )
    assert "a, b share rack r1" in repr(why)
    assert list(why.timeline["tie"]) == [True, True, False, False]


def test_a_partial_dump_blames_no_missing_node():
    pods = [failed("p0", "a", 0), pod("p1", "b", JOB), pod("p2", "c", JOB), pod("p3", "d", JOB)]
    assert opskit.investigate(recording(node("a"), *pods), "ml", "train").verdict == "inconclusive"


def test_a_pod_and_node_that_are_both_gone_are_known_from_events():
    cluster = recording(
        node("a"),
        failed("train-0", "a", 0),
        event(
            "Pod",
            "train-1",
            "Scheduled",
            "Successfully assigned ml/train-1 to b",
            at(-7205),
            "Normal",
        ),
        event("Node", "b", "NodeNotReady", "Node b status is now: NodeNotReady", at(40)),
    )
    assert opskit.investigate(cluster, "ml", "train").suspects["node"][0] == "b"


@pytest.mark.parametrize(
    ("key", "began", "verdict"),
    [
        ("restart-attempt", 86400, "node"),
        ("jobset-uid", 60, "node"),
        ("jobset-uid", 86400, "not-failed"),
    ],
)
def test_a_retry_does_not_hide_the_failure_but_a_reused_name_does(key, began, verdict):
    def labels(value):
        return {
            f"jobset.sigs.k8s.io/{k}": v
            for k, v in ({"jobset-name": "train", "jobset-uid": "u"} | {key: value}).items()
        }

    retry = pod("new", "b", labels("1"), m.running(at(began)))
    cluster = recording(broken("a", -5), node("b"), failed("old", "a", 0, labels("0")), retry)
    assert opskit.investigate(cluster, "ml", "train").verdict == verdict


def test_the_evidence_survives_the_repair_and_the_report_lists_it(bed, tmp_path):
    host, cluster = bed.node(), bed.connect()
    bed.admin.set_conditions(host, m.xid(host, 79, "gone", "RESTART_BM", at(-5)))
    bed.pod(host, 8, labels=JOB, status=m.exited(1, "", at(-7200), at(0)))
    opskit.plan(cluster, "reboot", host, reason="INC-1").run()
    why = opskit.investigate(bed.connect(watch=27), bed.namespace, "train")
    assert f"{host} killed it. XID 79" in why.summary
    text = why.report(tmp_path / "r.md").read_text()
    assert "INC-1 | Succeeded" in text.partition("## What has been done")[2]


def test_a_report_does_not_take_forbidden_journals_for_none(bed, tmp_path):
    bed.pod(bed.node(), 8, labels=JOB, status=m.exited(1))
    cluster = bed.connect(bed.user("reader", only_in=bed.namespace))
    report = opskit.investigate(cluster, bed.namespace, "train").report(tmp_path / "r.md")
    done = report.read_text().partition("## What has been done")[2].partition("##")[0]
    assert "may be missing" in done
    assert "forbidden" in done
    assert "No action is on record" not in done


@pytest.mark.parametrize("name", ["r.html", "r.md"])
def test_a_report_is_in_words_and_not_in_raw_columns(cluster, tmp_path, name):
    text = opskit.investigate(cluster, "research", "llama-70b").report(tmp_path / name).read_text()
    assert "7 days before the first failure" in text
    assert re.findall(r"\b(?:offset|tie|uid|False|nan|-604804)\b|[|>] ?True", text) == []


def test_an_empty_log_is_said_to_be_empty(bed):
    bed.pod(bed.node(), 8, labels=JOB, status=m.exited(1, "", at(-60), at(0)))
    tails = opskit.investigate(bed.connect(watch=29), bed.namespace, "train").logs()
    assert list(tails.values()) == ["The log is empty."]


def test_room_to_restart_counts_pods_that_have_no_node_yet():
    waiting = [pod(f"p{n}", "", JOB, {"phase": "Pending"}) for n in range(2)]
    why = opskit.investigate(recording(node("a"), *waiting), "ml", "train")
    assert why.room_to_restart().startswith("A restart needs 2 nodes with 8 GPUs free; 1 healthy")


@pytest.mark.parametrize(
    ("job", "action"), [("llama-70b", "reboot"), ("whisper-v4", "gpu-reset"), ("tokenizer", "")]
)
def test_the_next_step_names_its_action(cluster, job, action):
    assert opskit.investigate(cluster, "research", job).next_action == action


def test_cluster_text_stays_text_in_reports(tmp_path):
    marks = {"annotations": {"pod-group-name": HOSTILE}}
    noise = event("Node", HOSTILE, "KernelOops", HOSTILE, at(0))
    why = opskit.investigate(
        recording(node(HOSTILE), failed("p", HOSTILE, 1, None, **marks), noise), "ml", HOSTILE
    )
    for html in (why.report(tmp_path / "r.html").read_text(), why._repr_html_()):
        assert "<img" not in html
        assert "&lt;img" in html
    rendered = MarkdownIt("gfm-like", {"linkify": False}).render(
        why.report(tmp_path / "r.md").read_text()
    )
    assert not any(tag in rendered for tag in ("<img", "<a ", "<strong"))
    assert f"<td>{html_escape(HOSTILE)}</td>" in rendered
    with pytest.raises(InvalidInput, match=r"\.md or \.html"):
        why.report(tmp_path / "r.pdf")


@pytest.mark.parametrize(
    ("gone", "verdict"), [("a", "node"), ("b", "inconclusive"), ("ab", "inconclusive")]
)
def test_a_vanished_node_is_blamed_only_if_it_alone_is_gone_and_failed_first(gone, verdict):
    pods = [failed(f"p{n}", host, 5 * n) for n, host in enumerate("abcd")]
    cluster = recording(*(node(name) for name in "abcd" if name not in gone), *pods)
    assert opskit.investigate(cluster, "ml", "train").verdict == verdict


def test_a_fault_that_the_job_started_on_and_outlived_is_not_blamed():
    short = pod("p", "a", JOB, m.exited(1, "", at(-1500), at(0)))
    why = opskit.investigate(recording(broken("a", -1800), short), "ml", "train")
    assert (why.verdict, "then ran for 25 min" in repr(why)) == ("inconclusive", True)


def test_a_blamed_nodes_later_trouble_is_not_given_as_a_doubt():
    host = broken("a", -4)
    host["status"]["conditions"][0] = m.condition("Ready", "Unknown", since=at(1500))
    why = opskit.investigate(recording(host, failed("p", "a", 0)), "ml", "train")
    assert (why.suspects["blamed"][0], "too late" in why.suspects["evidence"][0]) == (True, False)
