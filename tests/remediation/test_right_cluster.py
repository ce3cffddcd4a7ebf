"""Settings that were made for one cluster send no signal for another of the same name."""

import re
import shutil

import pytest

import opskit
from opskit.cli.doctor import examine
from opskit.errors import ActionRefused, InvalidInput
from opskit.remediation import preview_resume, resume, review
from opskit.remediation.recovery import before_binding, describe
from opskit.testing import Sandbox
from tests.support.bed import Bed


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("other"), fleet=False, reboot_seconds=0.3) as sandbox:
        yield sandbox


@pytest.fixture
def other(own, tmp_path):
    return Bed(own, tmp_path)


def unpinned(bed):
    """As they were written for the first release."""
    return bed.config(context={"cluster_uid": ""})


def test_pinned_settings_do_not_connect_elsewhere(bed, other):
    with pytest.raises(InvalidInput, match="correct `cluster_uid`"):
        opskit.connect(other.sandbox.kubeconfig, config=bed.config())


@pytest.mark.parametrize("may_read_the_uid", [True, False])
def test_the_first_action_binds_unpinned_settings(bed, other, may_read_the_uid):
    settings = unpinned(bed)
    logins = (
        each.user("reader", "operator", released=not may_read_the_uid) for each in (bed, other)
    )
    here, there = (opskit.connect(login, config=settings) for login in logins)
    first = opskit.plan(here, "reboot", bed.node(), reason="x")
    (note,) = (note for note in first.notes if here.server in note)
    assert here.settings.csp.address in note
    assert not opskit.plan(there, "cordon", other.node()).blockers  # Planning binds nothing.
    first.run()
    assert here.server not in repr(opskit.plan(here, "reboot", bed.node()))
    with pytest.raises(ActionRefused, match="first used on another cluster") as caught:
        opskit.plan(there, "cordon", other.node(), reason="x").run()
    assert caught.value.codes == {"wrong-cluster"}


def test_an_action_is_not_resumed_with_another_clusters_settings(bed, other):
    settings, node = unpinned(bed), other.node()
    here = opskit.connect(bed.sandbox.kubeconfig, config=settings)
    opskit.plan(here, "cordon", bed.node(), reason="x").run()
    waiting = opskit.plan(other.connect(), "reboot", node, reason="x").submit()
    with pytest.raises(InvalidInput, match="first used on another cluster"):
        resume(opskit.connect(other.sandbox.kubeconfig, config=settings), waiting.id)
    assert resume(other.connect(), waiting.id).result().state == "succeeded"


def test_a_resume_names_both_ends_before_it_binds(bed):
    waiting = opskit.plan(bed.connect(), "cordon", bed.node(), reason="x").submit()
    cluster = opskit.connect(bed.sandbox.kubeconfig, config=unpinned(bed))
    (note,) = before_binding(cluster)
    assert (cluster.server in note, cluster.settings.csp.address in note) == (True, True)
    resume(cluster, waiting.id).result()
    assert before_binding(cluster) == []


def test_our_provider_knows_a_namesake_even_before_the_settings_are_bound(bed, other):
    node = bed.node()
    other.admin.create({"kind": "Node", "metadata": {"name": node}})
    there = opskit.connect(other.sandbox.kubeconfig, config=unpinned(bed))
    assert "another machine" in repr(opskit.plan(there, "terminate", node).blockers)


def test_the_signal_itself_says_which_machine_it_means(bed, monkeypatch):
    node, cloud, meant = bed.node(), bed.sandbox._cloud, []
    real = cloud.reboot
    monkeypatch.setattr(cloud, "reboot", lambda name, uid: meant.append(uid) or real(name, uid))
    assert meant == [opskit.plan(bed.connect(), "reboot", node, reason="x").run().node.uid]


def test_whatever_asks_for_consent_names_the_cluster(bed):
    rules = {"sections": {"approval": {"kinds": ["cordon"]}}}
    cluster, approver = bed.connect(**rules), bed.connect(bed.user("reader", "operator"))
    name = f"opskit-sandbox ({bed.admin.get('Namespace', 'kube-system')['metadata']['uid'][:8]})"
    plan = opskit.plan(cluster, "cordon", bed.node()).confirmed("x")
    rollout = opskit.plan_rollout(cluster, "cordon", [bed.node()])
    assert (plan.cluster, rollout.cluster) == (name, name)
    request = review(approver, plan.submit().id)
    headings = [
        repr(plan),
        repr(rollout),
        request.facts[0],
        request.plan,
        preview_resume(cluster, plan.id)[0],
        describe(cluster, plan.id),
    ]
    assert [each for each in headings if f" in {name}" not in each.splitlines()[0]] == []


def checks(kubeconfig, settings):
    table = examine(lambda: opskit.connect(kubeconfig, config=settings), None)
    return {row.check: (row.result, row.detail) for row in table.itertuples()}


def test_doctor_gives_the_line_that_pins_the_cluster(bed, tmp_path):
    settings = shutil.copy(unpinned(bed), tmp_path / "opskit.toml")
    result, detail = checks(bed.sandbox.kubeconfig, settings)["cluster"]
    line = re.search(r'cluster_uid = "[^"]+"', detail)[0]
    assert (result, line in bed.sandbox.config.read_text()) == ("warning", True)
    assert checks(bed.sandbox.kubeconfig, bed.config())["cluster"][0] == "ok"


def test_doctor_fails_a_writable_context_with_no_lock_namespace(bed):
    found = checks(bed.sandbox.kubeconfig, bed.config(context={"lock_namespace": "nowhere"}))
    assert found["writing"][0] == "failed"
