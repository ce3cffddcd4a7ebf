import json
import os
import pty
import re
import subprocess
import sys

import pytest

import opskit
from opskit.cli import jupyter
from opskit.cli.jupyter import RECORDING
from opskit.config import load_config
from opskit.sandbox import manifests as m
from opskit.sandbox.stories.incidents import write_dumps
from tests.support.incidents import Rank, write_dump, xid
from tests.support.objects import as_list, node, pod, unwatched


@pytest.fixture
def demo(sandbox, monkeypatch):
    for name, value in sandbox.environment.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("source", [(), ("--from", RECORDING)])
def test_readers_give_rows(run, demo, source):
    def rows(*words):
        code, out, _ = run(*words, *source, "-o", "json")
        assert code == 0
        return json.loads(out)

    assert (
        len(rows("placement", "research/llama-70b"))
        == len(rows("placement", "llama-70b", "-n", "research"))
        == 32
    )
    assert rows("placement", "research/llama-70b", "--live") == rows("actions") == []
    assert {row["node"] for row in rows("scan")} == {"gpu-005", "gpu-017", "gpu-039", "gpu-055"}
    assert len(rows("scan", "--cel", "node.metadata.name == 'gpu-001'")) == 1
    assert [row["job"] for row in rows("jobs", "--node", "gpu-033")] == ["bert-finetune"]
    assert [rows("why", f"research/{job}")[0]["verdict"] for job in ("llama-70b", "tokenizer")] == [
        "node",
        "workload",
    ]
    assert "failed" not in {row["result"] for row in rows("doctor")}


def test_why_as_rows_says_which_logs_it_left(run, tmp_path):
    write_dump(tmp_path, [Rank("bye")] * 130, node("n20", xid(79, -31)))
    [row] = json.loads(run("why", "ml/train", "--from", tmp_path, "-o", "json")[1])
    assert "--all-logs" in row["notes"]


def test_why_in_words(run, demo, tmp_path):
    code, out, _ = run("why", "research/llama-70b", "--logs", "--report", tmp_path / "r.md")
    assert (
        code,
        out.startswith("research/llama-70b: node. gpu-017 killed it."),
        "GPU is lost" in out,
    ) == (0, True, True)
    assert "gpu-017" in (tmp_path / "r.md").read_text()


def test_why_with_files_and_logs_on_a_recording(run, tmp_path):
    write_dumps(tmp_path)
    flags = ("--from", RECORDING, "--attach", tmp_path / "flight-recorder", "--logs")
    code, out, _ = run("why", "research/moe-pretrain", *flags)
    assert (code, out.partition(".")[0]) == (0, "research/moe-pretrain: hung")
    assert "--- moe-pretrain-2\nstep 41200" in out
    assert "\nNext: " in out


def test_why_takes_what_a_glob_expands_to_and_warns_of_a_missing_file(run, tmp_path):
    write_dumps(tmp_path)
    files = (*(tmp_path / "flight-recorder").iterdir(), tmp_path / "typo")
    code, out, err = run("why", "research/moe-pretrain", "--from", RECORDING, "--attach", *files)
    assert (code, "It never arrived" in out, "typo does not exist" in err) == (0, True, True)
    assert "one word too many" in run("why", "research", "moe-pretrain", "--from", RECORDING)[2]


def test_why_suggests_the_namespace_that_has_the_job(run):
    assert "Did you mean research/whisper-v4?" in run("why", "whisper-v4", "--from", RECORDING)[2]


def test_why_takes_the_name_of_a_deleted_pod(run):
    pods = opskit.placement(opskit.load(RECORDING), "research", "gemma-sft")
    deleted = pods["pod"][pods["source"] != "pod"].iloc[0]
    out = run("why", f"research/{deleted}", "--from", RECORDING)[1]
    assert out.startswith("research/gemma-sft: node.")


def test_a_snapshot_of_a_dump_says_briefly_what_it_lacks(run, tmp_path):
    folder = write_dump(tmp_path / "dump", [Rank("")])
    code, _, err = run("snapshot", tmp_path / "s.gz", "--from", folder)
    assert (code, len(err.splitlines()), "Add --logs" in err) == (0, 2, True)


def test_snapshot_of_one_namespace(run, demo, tmp_path):
    assert run("snapshot", tmp_path / "s.gz", "-n", "serving")[0] == 0
    assert (
        "only in serving" in run("placement", "research/llama-70b", "--from", tmp_path / "s.gz")[2]
    )


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (("placement", "research/lama-70b"), "Did you mean 'llama-70b'"),
        (("scan", "--from", "missing.json"), "Cannot read"),
        (("scan", "--cel", "nod"), "Unknown name"),
        (("act", "reboot", "--reason", "x"), "Name one or more nodes"),
        (("resume",), "or --all"),
        (("sandbox", "down", "--dir", "nowhere"), "never held a sandbox"),
    ],
)
def test_errors_are_one_message(run, demo, words, error):
    code, out, err = run(*words)
    assert (code, out, err.startswith("Error: "), error in err) == (1, "", True, True)


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_cluster_text_cannot_steer_the_terminal(run, tmp_path, output):
    (path := tmp_path / "d.json").write_text(
        json.dumps(as_list(node("=\x1b[2J", m.condition("Ready", "False"))))
    )
    out = run("scan", "--from", path, "-o", output)[1]
    assert "[2J" in out
    assert "\x1b" not in out


def test_scan_says_once_which_nodes_are_not_monitored(run, tmp_path):
    nodes = [node("watched"), *(unwatched(f"n{index}") for index in range(50))]
    (dump := tmp_path / "dump.json").write_text(json.dumps(as_list(*nodes, pod("p", "n7"))))
    code, out, err = run("scan", "--from", dump, "-o", "json")
    assert (code, json.loads(out), err.count("not monitored on 50 nodes")) == (0, [], 1)
    assert "not monitored on n7," in run("scan", "--from", dump, "-n", "ml")[2]
    assert "monitored" not in run("scan", "--from", dump, "--cel", "false")[2]


def test_act_without_a_terminal_stops_at_the_plan(run, bed, host):
    code, out, err = run("act", "reboot", host, "--reason", "x")
    assert (code, f"Plan: reboot {host}" in out, "--yes" in err, bed.signals(host)) == (
        1,
        True,
        True,
        0,
    )


@pytest.mark.parametrize("right", [False, True])
def test_act_at_a_terminal_wants_the_nodes_name(bed, host, right):
    ours, theirs = pty.openpty()
    os.write(ours, f"{host if right else 'y'}\n".encode())
    done = subprocess.run(
        [sys.executable, "-m", "opskit", "act", "reboot", host, "--reason", "x"], stdin=theirs
    )
    os.close(ours), os.close(theirs)
    assert (done.returncode, bed.signals(host)) == (int(not right), int(right))


def test_act_exits_with_0_only_on_success(run, bed, host):
    other = bed.node({"rack": "r"})
    assert run("act", "reboot", "-l", "rack=r", "--reason", "x", "--yes")[0] == 0
    assert (bed.signals(host), bed.signals(other)) == (1, 1)
    [rollout] = (r for r in json.loads(run("actions", "-o", "json")[1]) if r["node"] == "2 nodes")
    rows = json.loads(run("actions", rollout["id"], "-o", "json")[1])
    assert {row["node"]: row["state"] for row in rows} == {host: "succeeded", other: "succeeded"}
    assert "There is no action" in run("actions", "opskit-rollout-0")[2]
    bed.pod(host, finalizers=["example.com/x"])
    assert run("act", "drain", host, "--reason", "x", "--yes", "--drain-timeout", "0.2")[0] == 1
    assert "Deleted 4 journals" in run("prune", "--days", "0", "--yes")[1]


@pytest.mark.parametrize(
    "code", ["import opskit", "from opskit.cli import app; app(['--help'], standalone_mode=False)"]
)
def test_nothing_heavy_is_loaded_before_it_is_needed(code):
    check = "; import sys; assert not {'kubernetes', 'pandas', 'plotly', 'grpc'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code + check], check=True, capture_output=True)


@pytest.mark.parametrize("with_metrics", [False, True])
def test_a_verdict_needs_none_of_the_slow_imports(demo, with_metrics, monkeypatch):
    if not with_metrics:
        monkeypatch.setenv("OPSKIT_CONFIG", os.devnull)
    code = (
        "import sys; from opskit.cli import app\n"
        "app(['why', 'research/llama-70b'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert "gpu-017" in done.stdout
    slow = {"pandas", "numpy", "jinja2", "rich", "plotly", "grpc", "celpy", "kubernetes"}
    assert slow & set(done.stderr.split()) == ({"numpy"} if with_metrics else set())


def test_init_overwrites_nothing(run, tmp_path):
    (team := tmp_path / "team").mkdir()
    (team / "02-fleet-health.ipynb").write_text("ours")
    assert "Kept your" in run("init", team)[1]
    assert (team / "02-fleet-health.ipynb").read_text() == "ours"
    settings = (team / "opskit.toml").read_text()
    (team / "all.toml").write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", settings))
    assert load_config(team / "all.toml").contexts["prod-gpu"].csp.server_name
    assert opskit.load_rules(team / "rules.yaml")


@pytest.mark.soak
def test_a_notebook_from_init_passes_and_its_servers_then_stop(run, tmp_path):
    run("init", team := tmp_path / "team")
    (team / "test_afterwards.py").write_text(
        "import psutil\n"
        "def test_the_notebooks_servers_have_stopped():\n"
        "    assert 'etcd' not in [each.name() for each in psutil.Process().children()]\n"
    )
    tests = [sys.executable, "-m", "pytest", "-q", "09-write-your-own.ipynb", "test_afterwards.py"]
    done = subprocess.run(tests, cwd=team, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.soak
def test_the_demo_scans_with_the_rule_file_in_its_folder(tmp_path, monkeypatch):
    def lab(folder, environment, flags):
        rules = load_config(environment["OPSKIT_CONFIG"]).rules
        assert rules == (str(tmp_path.resolve() / "opskit-demo" / "rules.yaml"),)
        return len(opskit.load_rules(rules[0]))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jupyter, "_run", lab)
    monkeypatch.setattr(jupyter.signal, "signal", lambda *_: None)
    assert jupyter.demo([]) == 1


def test_scans_table_names_the_condition_that_a_rule_matched(run, tmp_path):
    failed = [m.condition(name, "True", "HasIssues", "Long text") for name in ("GpuEcc", "GpuBus")]
    (dump := tmp_path / "dump.json").write_text(json.dumps(as_list(node("a", *failed))))
    assert ": GpuEcc=True, GpuBus=True" in run("scan", "--from", dump)[1]
    (row,) = json.loads(run("scan", "--from", dump, "-o", "json")[1])
    assert "GpuEcc" not in row["message"]


@pytest.mark.parametrize(
    "words",
    [("scan",), ("jobs",), ("actions",), ("placement", "ml/p"), ("why", "ml/p")],
    ids=" ".join,
)
def test_a_command_says_that_its_file_was_not_whole(run, tmp_path, words):
    page = as_list(node("a"), pod("p", "a")) | {"metadata": {"continue": "next"}}
    (dump := tmp_path / "dump.json").write_text(json.dumps(page))
    _, out, err = run(*words, "--from", dump, "-o", "json")
    assert (err.count("one page of a longer list"), "one page" in out) == (1, False)


def test_handover_and_rma(run, tmp_path):
    source = "--from", write_dump(tmp_path / "dump", [Rank("bye")] * 2, node("n1", xid(79, -5)))
    code, out, _ = run("handover", "--since", "8h", *source, "--report", tmp_path / "h.md")
    assert (code, "Next: Repair or cordon n1." in out) == (0, True)
    code, out, _ = run("rma", "n1", *source, "--report", tmp_path / "r.html")
    assert (code, out.startswith("RMA packet: n1.")) == (0, True)
    assert all("XID 79" in (tmp_path / name).read_text() for name in ("h.md", "r.html"))


def test_finding_a_job_fails_if_there_is_none(run, tmp_path):
    source = "--from", write_dump(tmp_path, [Rank()])
    assert json.loads(run("jobs", "train-0", *source, "-o", "json")[1])[0]["job"] == "train"
    code, _, error = run("jobs", "trian", *source)
    assert (code, "No job or pod is named 'trian'." in error) == (1, True)
