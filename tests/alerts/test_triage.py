import io
import json
import os
import shlex
import sys
from pathlib import Path

import nbformat
import pytest

import opskit
from opskit.alerts import inquiry, runbook
from opskit.cli.jupyter import RECORDING
from opskit.sandbox import manifests as m
from opskit.sandbox.control_plane import CONTEXT
from tests.support.alerts import alert, body
from tests.support.hook import webhook
from tests.support.incidents import ECC, OWN, Rank, member, write_dump, xid
from tests.support.objects import at, node

TRAIN = alert(namespace="ml", job_name="train")


@pytest.fixture
def triage(run, tmp_path):
    def call(text, *flags):
        (tmp_path / "alert.json").write_text(text)
        return run("triage", tmp_path / "alert.json", "--out", tmp_path / "out", *flags)

    return call


@pytest.fixture
def incident(tmp_path):
    """The flags for a dump in which n1 killed ml/train."""
    return "--from", write_dump(tmp_path / "dump", [Rank("bye")] * 3, node("n1", xid(79, -5)))


def left(tmp_path):
    return sorted(path.name for path in (tmp_path / "out").iterdir())


@pytest.mark.e2e
def test_alert_in_answer_out(run, sandbox, monkeypatch, tmp_path):
    began = m.at(sandbox.connect().now())
    text = body(alert(began=began, namespace="research", job_name="llama-70b"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    for name, value in sandbox.environment.items():
        monkeypatch.setenv(name, value)
    out = tmp_path / "out"
    before = sandbox.writes(), sandbox.signals()
    code, said, _ = run("triage", "-", "--out", out)
    assert (code, said.split("\n")[1].partition(" XID")[0]) == (
        0,
        "research/llama-70b: node. gpu-017 killed it.",
    )
    assert left(tmp_path) == ["report.html", "research-llama-70b.ipynb", "snapshot.json.gz"]
    for name in ("report.html", "research-llama-70b.ipynb"):
        assert "killed it. XID 79" in (out / name).read_text()
    assert "gpu-017 killed it" in (out / "report.html").read_text()
    again = opskit.investigate(opskit.load(out / "snapshot.json.gz"), "research", "llama-70b")
    assert (again.suspects["node"][0], again.gaps) == ("gpu-017", ())
    assert (sandbox.writes(), sandbox.signals()) == before


def test_a_job_that_does_not_exist_fails_and_says_why(triage, incident, no_kernels, tmp_path):
    code, _, error = triage(body(alert(namespace="ml", job_name="trian")), *incident)
    why = "No job or pod is named 'trian' in namespace 'ml'. Did you mean 'train'?"
    assert (code, error.startswith(f"Error: {why}"), no_kernels) == (1, True, {})
    assert "No job or pod is named" in (tmp_path / "out" / "report.html").read_text()
    assert left(tmp_path) == ["report.html", "snapshot.json.gz"]


def test_one_bad_alert_does_not_stop_the_others(triage, incident, no_kernels, tmp_path):
    alerts = alert("Watchdog"), TRAIN, alert(node="n2"), alert(node="n9")
    code, said, error = triage(body(*alerts, truncatedAlerts=2), *incident)
    assert (code, sorted(no_kernels)) == (1, ["ml-train.ipynb", "n2.ipynb"])
    assert (
        "n2: cannot tell. No rule finds a fault. Kubernetes has it as Ready. "
        "These could not be read" in said
    )
    assert said.startswith("In a recording of dump, as of ")
    for text in ("Watchdog names no job", "There is no node 'n9'", "left 2 alerts out"):
        assert text in error
        assert text.partition("'")[0] in (tmp_path / "out" / "report.html").read_text()


def test_an_alert_for_each_pod_is_one_investigation(triage, incident, no_kernels, monkeypatch):
    monkeypatch.setattr(inquiry, "MOST_SUBJECTS", 2)
    pods = [alert(namespace="ml", pod=f"train-{number}") for number in range(3)]
    code, said, _ = triage(body(*pods, TRAIN), *incident)
    assert (code, said.count("killed it"), list(no_kernels)) == (0, 1, ["ml-train.ipynb"])


def test_a_storm_is_cut_short_and_says_so(triage, incident, no_kernels, monkeypatch):
    monkeypatch.setattr(inquiry, "MOST_SUBJECTS", 2)
    code, _, error = triage(body(alert(node="n0"), alert(node="n2"), TRAIN), *incident)
    assert (code, sorted(no_kernels)) == (1, ["ml-train.ipynb", "n0.ipynb"])
    assert "and not n2" in error


def test_a_node_that_only_a_log_accuses_has_failed(triage, no_kernels, tmp_path):
    dump = write_dump(tmp_path / "dump", [Rank(ECC), Rank("bye", ended=5)])
    code, said, _ = triage(body(alert(Hostname="n0")), "--from", dump)
    assert (code, no_kernels["n0.ipynb"]["node"]) == (0, "n0")
    assert "n0: faulty. It is blamed for ml/train." in said
    assert "`opskit act gpu-reset n0 --gpus all --reason=KubeJobFailed`" in said
    kept = opskit.load(tmp_path / "out" / "snapshot.json.gz")
    assert opskit.investigate(kept, "ml", "train").verdict == "node"


@pytest.mark.parametrize(
    ("seconds", "verdict"), [(30, "workload"), (20_000, "not-failed"), (-86_400, "not-failed")]
)
def test_an_old_alert_is_about_the_run_that_raised_it(
    triage, no_kernels, tmp_path, seconds, verdict
):
    """The job was submitted again hours later, and is running."""
    runs = [member(0, Rank()), member(1, Rank(exit=None), began=10_000)]
    for number, each in enumerate(runs):
        each["metadata"]["labels"] |= {"controller-uid": f"run-{number}"}
    dump = write_dump(tmp_path / "dump", [Rank(OWN, labels={"controller-uid": "run-0"})], runs[1])
    text = body(alert(began=m.at(at(seconds)), namespace="ml", job_name="train"))
    code, said, _ = triage(text, "--from", dump)
    assert f"ml/train: {verdict}." in said
    assert (code, "after the alert did" in said) == ((1, True) if seconds < 0 else (0, False))
    assert bool(no_kernels["ml-train.ipynb"]["at"]) == (verdict == "workload")


def test_a_node_that_holds_a_running_job_back_is_not_cleared(triage, no_kernels, tmp_path):
    code, said, _ = triage(body(alert("GpuTooHot", Hostname="gpu-015")), "--from", RECORDING)
    assert (code, "gpu-015: slow. research/video-gen: gpu-015 holds it back." in said) == (0, True)
    assert "It failed" in (tmp_path / "out" / "report.html").read_text()  # The alert's own words.


def test_a_resolved_alert_leaves_nothing(triage, tmp_path):
    code, said, _ = triage(body(alert(status="resolved", node="n1")))
    assert (code, "resolved" in said, (tmp_path / "out").exists()) == (0, True, False)


def test_an_alert_that_is_sent_again_overwrites_nothing(triage, incident, no_kernels, tmp_path):
    triage(body(TRAIN), *incident)
    first = (tmp_path / "out" / "snapshot.json.gz").stat().st_ino
    triage(body(TRAIN), *incident)
    assert left(tmp_path) == [
        "report-2.html",
        "report.html",
        "snapshot-2.json.gz",
        "snapshot.json.gz",
    ]
    assert no_kernels["ml-train-2.ipynb"]["dump"] == "snapshot-2.json.gz"
    assert (tmp_path / "out" / "snapshot.json.gz").stat().st_ino == first


def test_labels_stay_text(triage, incident, no_kernels, tmp_path):
    hostile = "../../<script>\x1b[2J"
    _, _, error = triage(body(alert(hostile, namespace="ml", job_name=hostile), TRAIN), *incident)
    assert "\x1b" not in error
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()


def notebook(path, *sources):
    cells = list(map(nbformat.v4.new_code_cell, sources))
    cells[0].metadata.tags = ["parameters"]
    cells[-1].outputs = [nbformat.v4.new_output("stream", text="from another incident")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


@pytest.mark.e2e
def test_a_runbook_that_fails_is_kept_and_could_reach_no_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    source = notebook(
        tmp_path / "in.ipynb", "job = ''", "print(job)", "import opskit\nopskit.connect()", "1"
    )
    job = "'\"\n\\ {x}"
    with pytest.raises(opskit.OpskitError, match=r"A cell of .* failed.*There is no kubeconfig"):
        runbook.execute(source, tmp_path / "out.ipynb", {"job": job}, "a\nb")
    cells = nbformat.read(tmp_path / "out.ipynb", 4).cells
    assert (cells[2].outputs[0].text, cells[-1].outputs) == (f"{job}\n", [])


def test_a_teams_runbook_must_be_a_notebook(triage, incident, tmp_path):
    (tmp_path / ".empty.toml").write_text('[alerts]\njob_runbook = "alert.json"')
    code, said, error = triage(body(TRAIN), *incident)
    assert (code, "n1 killed it" in said, "is not a notebook" in error) == (1, True, True)


@pytest.fixture
def settings(bed, monkeypatch):
    def use(kubeconfig=None, **context):
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig or bed.sandbox.kubeconfig))
        monkeypatch.setenv("OPSKIT_CONFIG", str(bed.config(context=context)))

    return use


def test_the_verdict_is_posted_and_so_is_a_failure(triage, bed, settings, no_kernels, tmp_path):
    host = bed.node()
    with webhook(tmp_path, format="json") as hook:
        settings(bed.user("reader"), webhook=hook.settings)
        assert triage(body(alert(node=host)))[0] == 0
        assert hook.posts == []
        assert triage(body(alert(node=host)), "--post")[0] == 0
        settings(bed.kubeconfig(cluster={"server": "https://127.0.0.1:1"}), webhook=hook.settings)
        assert triage(body(alert(node=host)), "--post")[0] == 1
    found, failed = hook.posts
    assert (found["event"], found["verdicts"][0]["node"], found["problems"]) == (
        "verdict",
        host,
        [],
    )
    assert (failed["verdicts"], "Could not investigate" in failed["text"]) == ([], True)


def test_a_post_that_is_lost_fails_but_the_files_are_left(
    triage, bed, settings, no_kernels, tmp_path
):
    text = body(alert(node=bed.node()))
    with webhook(tmp_path, lambda _: (404, {})) as hook:
        settings(webhook=hook.settings)
        code, _, error = triage(text, "--post")
    assert (code, "was not posted" in error, hook.secret in error) == (1, True, False)
    assert left(tmp_path) == ["report.html", "snapshot.json.gz"]
    settings()
    assert "--post needs" in triage(text, "--post")[2]


def test_an_alert_is_investigated_only_in_its_own_cluster(run, triage, bed, settings, no_kernels):
    host = bed.node()
    kubeconfig = bed.kubeconfig()
    kubeconfig.write_text(json.dumps(json.loads(kubeconfig.read_text()) | {"current-context": "x"}))
    settings(kubeconfig, alert_labels={"cluster": "prod"})
    bed.sandbox.patch_node(host, {"status": {"conditions": [m.xid(host, 79, "x", "RESTART_BM")]}})
    code, said, _ = triage(body(alert(node=host, cluster="prod")))
    pasted = shlex.split(said.split("`")[1])
    assert (code, pasted[-2:]) == (0, ["--context", CONTEXT])
    assert run(*pasted[1:])[1].startswith(f"Plan: reboot {host}")
    assert no_kernels.pop(f"{host}.ipynb")["context"] == CONTEXT
    code, _, error = triage(body(alert(node=host, cluster="dev")), "--context", CONTEXT)
    assert (code, "has cluster='dev'" in error, no_kernels) == (1, True, {})


def test_an_alert_that_fits_no_context_is_not_the_current_ones(triage, bed, settings, no_kernels):
    settings()
    Path(os.environ["OPSKIT_CONFIG"]).write_text(
        'contexts.prod.alert_labels = { cluster = "prod" }'
    )
    code, _, error = triage(body(alert(node=bed.node(), cluster="staging")))
    assert (code, "has cluster='staging'" in error, no_kernels) == (1, True, {})


def test_a_node_whose_evidence_is_forbidden_is_not_healthy(triage, bed, settings, no_kernels):
    text = body(alert(node=bed.node()))
    settings()
    assert ": no fault found." in triage(text)[1]
    settings(
        bed.user("reader"), lock_namespace=bed.namespace, prometheus={"url": "http://127.0.0.1:1"}
    )
    code, said, error = triage(text)
    assert (code, ": cannot tell." in said, "could not be judged" in error) == (1, True, True)


def test_its_connection_cannot_write_whatever_the_settings_say(
    triage, bed, settings, no_kernels, monkeypatch
):
    modes = []
    monkeypatch.setattr(
        "opskit.alerts.triage.snapshot_for", lambda cluster, *_: modes.append(cluster.writable)
    )
    settings(writable=True)
    triage(body(alert(node=bed.node())))
    assert modes == [False]


def test_a_kernel_that_cannot_start_is_one_more_problem(triage, incident, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("Kernel died before replying")

    monkeypatch.setattr(runbook.NotebookClient, "execute", refuse)
    code, _, error = triage(body(TRAIN, alert(node="n1")), *incident)
    assert (code, error.count("No kernel could be started")) == (1, 2)
