"""A team's tests have its own settings and modules, and can find none of its real clusters."""

import os
import subprocess
import sys
import tomllib
from unittest.mock import Mock

import msgspec
import nbformat
import pytest
import yaml

import opskit
from opskit.cli.jupyter import RECORDING
from opskit.cli.scaffold import write_team_folder
from opskit.config import Config, load_config
from opskit.errors import ActionRefused, InvalidInput, NotFound, SandboxError
from opskit.sandbox import manifests as m
from opskit.sandbox import reader_role, team
from opskit.testing import Sandbox, failed_job
from tests.support.bed import ROOT

SETTINGS = """
rules = ["rules.yaml"]
actions = ["our_actions:POWER_CYCLE"]
jobs = [{framework = "Ours", name = ["example.com/run"], index = ["example.com/rank"]}]
topology = {rack_labels = ["example.com/rack"]}
guards = {exclude = ["kubernetes.io/hostname=gpu-043"]}
timeouts = {soak = 3600}
approval = {kinds = ["power-cycle"]}
burn_in = {"our test" = {image = "ours", env = {SIZE = 1.5, NOTE = "a \\"b\\"\\n\\u007f é"}}}

[evidence]
signatures = ["signatures.yaml"]
sources = ["our_checks:Always"]
detectors = ["our_checks:Fans"]

# Named as the sandbox's own, which is the worst case.
[contexts.opskit-sandbox]
writable = true
cluster_uid = "REAL"
route = "janitor"
cases = "REAL-cases"
csp = {address = "127.0.0.1:1", token_file = "REAL-token"}
prometheus = {url = "http://127.0.0.1:1/REAL"}
webhook = {url_file = "REAL-webhook"}
"""
CHECKS = """
import opskit
from opskit.evidence import Cause, Gap

class Always:
    name = "always"

    def observe(self, reader, attempt, window):
        yield Gap(self.name, Cause.PARTIAL, "Asked.")

class Fans:
    name = "fans"

    def validate(self):
        pass

    def detect(self, node):
        return opskit.DetectionResult(node.name == "gpu-044", node.name, "Fan", "It stopped")

def check(cluster):
    assert {"ours", "fans"} <= set(opskit.scan(cluster).detector)
    assert "Asked." in [gap.detail for gap in opskit.investigate(cluster, "research", "rlhf").gaps]
    assert cluster.config.jobs[0].framework == "Ours"
    assert b"REAL" not in __import__("msgspec").json.encode(cluster.config)
    if cluster.live:
        assert cluster.config.topology.rack(cluster.node("gpu-040")) == "rack-5"
        plan = opskit.plan(cluster, "power-cycle", "gpu-043", reason="x")
        assert {"excluded", "no-bmc"} <= {blocker.code for blocker in plan.blockers}
"""
WITH_NO_SERVER = """
import os, pytest, opskit
from opskit.testing import failed_job

def test_the_settings_are_the_teams_without_its_clusters():
    labels = {"example.com/run": "train", "example.com/rank": "{index}"}
    cluster = failed_job({"a": "", "b": "selfcheck: checksum differs on device 3"}, labels=labels)
    assert opskit.investigate(cluster, "test", "train").suspects.node[0] == "b"
    assert list(opskit.jobs(cluster).framework) == ["Ours"]
    assert cluster.config.contexts == {}

def test_no_cluster_is_found():
    assert (os.environ["KUBECONFIG"], os.getenv("KUBERNETES_SERVICE_HOST")) == (os.devnull, None)
    with pytest.raises(opskit.errors.InvalidInput):
        opskit.connect()
"""
ON_THE_SANDBOX = """
import opskit, our_actions, our_checks
from opskit.sandbox.process import until

def test_the_fixture(cluster):
    our_checks.check(cluster)

def test_the_runner_knows_our_action(sandbox, cluster, monkeypatch):
    monkeypatch.setattr(our_actions, "cycle_the_power", sandbox.power_cycle)
    sandbox.patch_node("gpu-045", {"metadata": {"labels": {"example.com/bmc": "true"}}})
    plan = opskit.plan(cluster, "power-cycle", "gpu-045", reason="x", detach=True)
    submitted = plan.run()
    until(lambda: opskit.actions(cluster).set_index("id").state.get(submitted.id) == "succeeded")
"""


@pytest.fixture
def folder(tmp_path):
    """Its own tests are in a subfolder, from which no path or module is found by luck."""
    folder = tmp_path / "our team"
    write_team_folder(folder)
    for runbook in folder.glob("*.ipynb"):
        runbook.unlink()
    (folder / "opskit.toml").write_text(SETTINGS, "utf-8")
    (folder / "our_checks.py").write_text(CHECKS)
    rule = "{name: ours, reason: R, message: M, expression: node.metadata.name == 'gpu-046'}"
    with (folder / "rules.yaml").open("a") as rules:
        rules.write(f"  - {rule}\n")
    (folder / "ours").mkdir()
    (folder / "ours" / "test_no_server.py").write_text(WITH_NO_SERVER)
    (folder / "ours" / "test_sandbox.py").write_text(ON_THE_SANDBOX)
    code = "import opskit, our_checks\nour_checks.check(opskit.open_cluster())"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python"}
    nbformat.write(notebook, folder / "ours" / "ours.ipynb")
    yield folder
    for module in ("our_actions", "our_checks"):
        sys.modules.pop(module, None)


def run_pytest(folder, *words, **variables):
    """From a shell that is set up for the real cluster."""
    (folder / "real.toml").write_text("[contexts.REAL]\nwritable = true\n")
    real = {
        "KUBECONFIG": str(folder / "REAL-kubeconfig"),
        "OPSKIT_CONFIG": str(folder / "real.toml"),
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
    }
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *words],
        cwd=folder / "ours",
        env=os.environ | real | variables,
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr


@pytest.mark.e2e
def test_a_notebook_and_plain_tests_have_the_teams_settings(folder):
    (folder / "conftest.py").write_text("import os\nassert 'REAL' not in os.environ['KUBECONFIG']")
    snapshot = os.path.relpath(RECORDING, folder / "ours")
    said = run_pytest(folder, "ours.ipynb", "test_no_server.py", OPSKIT_FROM=snapshot)
    assert "\n3 passed in" in said, said


@pytest.mark.soak
def test_so_do_those_on_the_demo_with_the_starters_own(folder):
    said = run_pytest(folder, "..")
    assert "\n10 passed in" in said, said


@pytest.mark.cluster
def test_a_sandbox_carries_out_the_teams_action_under_its_guards(folder, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "our_actions", raising=False)
    settings = folder / "opskit.toml"
    with Sandbox(tmp_path / "s", fleet=False, reboot_seconds=0.3, settings=settings) as sandbox:
        monkeypatch.setattr("our_actions.cycle_the_power", sandbox.power_cycle)
        assert "REAL" not in sandbox.config.read_text("utf-8")
        assert sandbox.environment["PYTHONPATH"].startswith(str(folder))
        for name in ("gpu-041", "gpu-043"):
            sandbox._admin.create(m.node(name, {"example.com/bmc": "true"}))
        with sandbox.connect() as cluster, sandbox.connect(reader=True) as reader:
            assert len(reader.nodes()) == 2
            with pytest.raises(ActionRefused, match="sandbox-reader may not: patch nodes"):
                opskit.plan(reader, "power-cycle", "gpu-041", reason="x").run()
            with pytest.raises(ActionRefused) as refused:
                opskit.plan(cluster, "power-cycle", "gpu-043", reason="x").run()
            assert "excluded" in refused.value.codes
            journal = opskit.plan(cluster, "power-cycle", "gpu-041", reason="x").run()
        assert "It has a new boot ID" in journal.message
        assert sandbox.signals() == []
    assert str(folder) not in sys.path


def test_the_notebooks_sandbox_is_given_the_teams_settings(folder, monkeypatch):
    sandbox = Mock(side_effect=SandboxError("This one does not start."))
    monkeypatch.setattr("opskit.testing.plugin.Sandbox", sandbox)
    pytest.main(["-p", "no:cacheprovider", str(folder / "ours" / "ours.ipynb")])
    assert sandbox.call_args.kwargs == {"settings": folder / "opskit.toml"}


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("opskit_settings=elsewhere.toml", "ERROR: Cannot read"),
        ("opskit_settings=rules.yaml", "is not valid TOML"),
    ],
)
def test_settings_that_cannot_be_read_stop_the_run(folder, option, said, capsys):
    words = ["-p", "no:cacheprovider", "-c", str(folder / "pytest.ini"), "-o", option]
    assert pytest.main([*words, str(folder / "test_evidence.py")]) == pytest.ExitCode.USAGE_ERROR
    assert said in capsys.readouterr().err


def test_the_copy_of_the_settings_means_the_same_in_another_folder(folder, tmp_path):
    copy = tmp_path / "copy.toml"
    copy.write_text(team.to_toml(team.without_clusters(folder / "opskit.toml")), "utf-8")
    original = load_config(folder / "opskit.toml")
    assert load_config(copy) == msgspec.structs.replace(original, contexts={})


def test_the_sandbox_keeps_each_of_its_own_values_that_the_team_does_not_set(folder):
    own = tomllib.loads("guards = {rack_budget = 4, exclude = ['a=b']}\ntimeouts = {soak = 1}")
    merged = team.laid_over(own, team.without_clusters(folder / "opskit.toml"))
    assert merged["guards"] == {"rack_budget": 4, "exclude": ("kubernetes.io/hostname=gpu-043",)}
    assert merged["timeouts"] == {"soak": 1}
    assert "approval" not in merged


def test_only_contexts_hold_an_address_or_a_credential():
    """Every other setting reaches a team's tests."""
    others = (each.type for each in msgspec.structs.fields(Config) if each.name != "contexts")
    _, sections = msgspec.json.schema_components(others)
    keys = {key for section in sections.values() for key in section.get("properties", ())}
    assert "rack_labels" in keys
    assert not keys & {"address", "url", "url_file", "token_file", "server", "cases", "kubeconfig"}


@pytest.mark.cluster
def test_a_mistake_in_the_settings_starts_no_server(tmp_path):
    (tmp_path / "ours.toml").write_text("rulez = []")
    sandbox = Sandbox(tmp_path / "sandbox", settings=tmp_path / "ours.toml")
    with pytest.raises(InvalidInput, match="Did you mean 'rules'"):
        sandbox.start()
    assert not (tmp_path / "sandbox" / "state").exists()
    with pytest.raises(SandboxError, match="not running"):
        sandbox.power_cycle("gpu-000")


def test_a_node_is_patched_in_all_of_its_parts(bed):
    node = bed.node({"old": "1"})
    condition = {"type": "FanFailed", "status": "True"}
    changes = {"metadata": {"labels": {"old": None}}, "status": {"conditions": [condition]}}
    bed.sandbox.patch_node(node, changes)
    found = bed.connect().node(node)
    assert "old" not in found.labels
    assert found.condition("FanFailed").status == "True"
    assert found.ready
    with pytest.raises(InvalidInput, match="under `metadata`"):
        bed.sandbox.patch_node(node, {"labels": {"a": "b"}})
    with pytest.raises(NotFound, match="has no node 'nowhere'"):
        bed.sandbox.patch_node("nowhere", changes)


def test_the_sandboxs_reader_has_the_shipped_role():
    documents = (yaml.safe_load_all(path.read_text()) for path in (ROOT / "deploy").rglob("*.yaml"))
    shipped = {
        each["kind"]: each["rules"]
        for file in documents
        for each in file
        if each and "rules" in each and each["metadata"]["name"] == "opskit-reader"
    }
    ours = yaml.safe_load_all(reader_role.ROLES.read_text())
    assert {each["kind"]: each["rules"] for each in ours} == shipped


def test_a_made_up_job_has_no_gap_and_no_cause_of_its_own():
    why = opskit.investigate(failed_job({"a": "", "b": ""}), "test", "train")
    assert why.verdict == "inconclusive"
    assert why.gaps == ()


def test_a_made_up_jobs_lines_are_dated_and_its_peers_are_followed():
    closed = "NCCL WARN socketProgress: Connection closed by remote peer 10.0.0.2<4000>"
    why = opskit.investigate(failed_job({"a": closed, "b": closed, "c": ""}), "test", "train")
    assert why.suspects.node[0] == "c"
    assert why.evidence.time.notna().all()


@pytest.mark.parametrize("logs", [{}, "a log", ["a log"], {"a": None}, {"a": b"x"}, {"": "x"}])
def test_a_made_up_job_needs_text_by_node(logs):
    with pytest.raises(InvalidInput, match="for each node's name"):
        failed_job(logs)
