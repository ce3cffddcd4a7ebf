"""deploy/, applied by a real kubectl to a real API server."""

import shutil

import pytest
import yaml

import opskit
from opskit.cli.doctor import examine
from opskit.remediation import resume, review
from opskit.remediation.engine import approval
from opskit.sandbox.process import until
from tests.support.bed import LOCKS, ROOT
from tests.support.kubectl import kubectl


@pytest.fixture
def apply(bed):
    """The roles and the namespace stay afterwards, since other tests share them."""
    folders = []

    def applied(folder):
        folders.append(folder)
        kubectl(bed, "apply", "-k", folder)

    yield applied
    if folders:
        kubectl(bed, "delete", "--wait=false", "-f", ROOT / "deploy/approval.yaml")
        bed.admin.transport.request("DELETE", bed.admin._path("ConfigMap", "opskit/"))
        until(lambda: not approval.is_enforced(bed.connect()), "the policy to go")


def edited(bed, *changes):
    """A team's copy, with these changes to its kustomization.yaml."""
    folder = shutil.copytree(ROOT / "deploy", bed.folder / "deploy")
    text = (folder / "kustomization.yaml").read_text()
    for old, new in changes:
        assert text.count(old) == 1
        text = text.replace(old, new)
    (folder / "kustomization.yaml").write_text(text)
    return folder


def member(bed, name, group, **options):
    return bed.connect(bed.kubeconfig({"as": name, "as-groups": [group]}), **options)


def failures(cluster, *kinds):
    return examine(lambda: cluster, None, kinds).query("result == 'failed'")["detail"].tolist()


def test_one_apply_leads_to_an_approved_and_verified_reboot(bed, apply):
    node = bed.node()
    bed.pod(node, 8)
    rules = {"approval": {"kinds": ["reboot"]}}
    settings = {"context": {"lock_namespace": "opskit"}, "sections": rules}
    first = member(bed, "sre-1", "opskit-operators", **settings)
    assert failures(first, "reboot")
    apply(ROOT / "deploy")
    until(lambda: approval.is_enforced(first) and not failures(first, "reboot"), "it all to work")

    reader = member(bed, "researcher", "opskit-readers", **settings)
    assert "researcher may not" in opskit.plan(reader, "reboot", node).blockers[0].message
    id = opskit.plan(first, "reboot", node, reason="x").submit().id
    review(member(bed, "sre-2", "opskit-operators", **settings), id).approve()
    ended = resume(first, id).result()
    assert ended.message.startswith("Verified. New boot ID")
    assert (ended.step("approval").note, bed.signals(node)) == ("Approved by sre-2", 1)
    assert opskit.actions(reader)["state"].tolist() == ["succeeded"]


def test_with_the_janitor_the_roles_go_to_its_namespace(bed, apply):
    changes = [("Namespace=opskit", f"Namespace={LOCKS}"), ("=opskit-operators", "=oidc:on-call")]
    node = bed.node()
    apply(edited(bed, *changes))
    cluster = member(bed, "sre-1", "oidc:on-call", context={"lock_namespace": "", "route": "auto"})
    until(lambda: not failures(cluster, "reboot"), "the roles to take effect")
    ended = opskit.plan(cluster, "reboot", node, reason="x").run()
    assert (ended.options.route, ended.step("lock").note) == ("janitor", f"Lease {LOCKS}/{node}")


def test_the_runner_and_the_recorder_follow_the_same_three_places(bed):
    changes = [("# - runner", "- runner"), ("# - recorder", "- recorder"), (": 0.1.0", ": v2")]
    folder = edited(bed, *changes, ("=opskit-readers", "=everyone"))
    text = kubectl(bed, "kustomize", folder)
    objects = list(yaml.safe_load_all(text))
    made = {each["metadata"]["name"] for each in objects if each["kind"] == "Namespace"}
    used = {each["metadata"].get("namespace", "default") for each in objects}
    assert made == used - {"default"} == {"opskit", "opskit-runner"}
    assert text.count("image: registry.example.com/opskit:v2") == text.count("image:") == 2
    groups = [s["name"] for o in objects for s in o.get("subjects", ()) if s["kind"] == "Group"]
    assert sorted(groups) == ["everyone"] * 2 + ["opskit-operators"] * 4
