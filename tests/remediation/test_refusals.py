"""What would fail later is found by the plan, before a pod is evicted."""

import contextlib
import json
from datetime import timedelta

import pytest

import opskit
from opskit.errors import ActionRefused, Conflict
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.janitor import HABIT
from opskit.support.text import utcnow
from tests.support.bed import LOCKS
from tests.support.nvsentinel import nvsentinel_provider

KOORD = {"schedulerName": "koord-scheduler"}
TOLERANT = {"tolerations": [{"operator": "Exists"}]}


def refusal(bed, kind, node, cluster=None, **options):
    """The one blocker of a plan, which then evicts and cordons nothing."""
    before = bed.pods_on(node)
    plan = opskit.plan(cluster or bed.connect(), kind, node, reason="x", **options)
    (blocker,) = plan.blockers
    with pytest.raises(ActionRefused):
        plan.run()
    assert (bed.pods_on(node), bed.cordoned(node)) == (before, False)
    return blocker


def busy(bed, **options):
    node = bed.node(**options)
    bed.pod(node, 8)
    return node


@pytest.mark.parametrize(("kind", "gpus"), [("reboot", None), ("gpu-reset", "all")])
def test_what_the_janitors_webhook_would_refuse(bed, kind, gpus):
    node = busy(bed, annotations={HABIT: "excluded"})
    blocker = refusal(bed, kind, node, route="janitor", gpus=gpus)
    assert "is excluded" in blocker.message
    assert "permission" not in blocker.message


def test_a_janitor_that_is_down_takes_its_webhook_with_it(bed):
    node = busy(bed)
    with bed.janitor_down():
        assert "Is it running" in refusal(bed, "reboot", node, route="janitor").message


def test_a_dry_run_is_no_write(bed):
    node, before = bed.node(), bed.sandbox.writes()
    assert not opskit.plan(bed.connect(), "reboot", node, route="janitor").blockers
    assert not opskit.plan(bed.connect(), "gpu-reset", node, gpus="all").blockers
    assert bed.sandbox.writes() == before
    assert bed.admin.items("RebootNode") == bed.admin.items("Pod", LOCKS) == []


def test_a_stale_provider_token(bed):
    (token := bed.folder / "stale").write_text("expired")
    address = bed.connect().settings.csp.address
    cluster = bed.connect(context={"csp": {"address": address, "token_file": str(token)}})
    assert str(token) in refusal(bed, "reboot", busy(bed), cluster).message


@pytest.mark.parametrize("route", ["janitor", "csp"])
def test_a_provider_that_cannot_terminate(bed, route):
    for name, cloud in (("on-aws", "aws:///zone-a/i-0abc"), ("on-gcp", "gce://p/z/i")):
        bed.admin.create(m.node(name) | {"spec": {"providerID": cloud}})
    with nvsentinel_provider() as (address, _):
        cluster = bed.connect(context={"csp": {"address": address}})
        assert refusal(bed, "terminate", "on-aws", cluster, route=route).code == "likely-failure"
        assert not opskit.plan(cluster, "terminate", "on-gcp", route=route).blockers
        assert not opskit.plan(cluster, "reboot", "on-aws", route=route).blockers


@contextlib.contextmanager
def without_the_runtime_class(bed):
    bed.admin.delete("RuntimeClass", "nvidia")
    try:
        yield
    finally:
        made = {"kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"}
        bed.admin.create(made)


def test_a_missing_runtime_class(bed):
    node = busy(bed)
    with without_the_runtime_class(bed):
        assert "RuntimeClass" in refusal(bed, "gpu-reset", node, gpus="all").message


def test_a_reset_pod_that_was_not_checked_says_why_it_cannot_be_made(bed):
    node, cluster = bed.node(), bed.connect(bed.user("reader", "operator", released=True))
    with without_the_runtime_class(bed):
        plan = opskit.plan(cluster, "gpu-reset", node, reason="x", gpus="all")
        assert any("reset pod" in note and "not checked" in note for note in plan.notes)
        running = plan.start()
        until(lambda: "RuntimeClass" in running.record.step("reset").note)
        running.cancel()
        assert running.wait().state == "cancelled"
    assert bed.admin.get("Job", f"{LOCKS}/{plan.id}") is None


def test_pod_security_on_the_lock_namespace(bed):
    strict = {"pod-security.kubernetes.io/enforce": "baseline"}
    bed.admin.patch("Namespace", bed.namespace, {"metadata": {"labels": strict}})
    node, cluster = busy(bed), bed.connect(context={"lock_namespace": bed.namespace})
    until(lambda: opskit.plan(cluster, "gpu-reset", node, gpus="all").blockers)
    assert "PodSecurity" in refusal(bed, "gpu-reset", node, cluster, gpus="all").message


def test_a_missing_lock_namespace(bed):
    cluster = bed.connect(context={"lock_namespace": "nowhere"})
    assert "'nowhere' does not exist" in refusal(bed, "drain", busy(bed), cluster).message


@pytest.mark.parametrize("where", ["lock namespace", "elsewhere"])
def test_the_breaker_wherever_it_is(bed, where):
    meta = m.metadata(f"{bed.namespace}/circuit-breaker")
    bed.admin.create({"kind": "ConfigMap", "metadata": meta, "data": {"status": "TRIPPED"}})
    locks = bed.namespace if where == "lock namespace" else LOCKS
    blocker = refusal(bed, "reboot", bed.node(), bed.connect(context={"lock_namespace": locks}))
    assert (blocker.code, bed.namespace in blocker.message) == ("circuit-breaker", True)


@pytest.mark.parametrize("several", [False, True])
def test_kureds_lock_on_its_daemon_set(bed, several):
    held, expired, free = bed.node(), bed.node(), bed.node()
    old = {"nodeID": expired, "created": m.at(utcnow() - timedelta(hours=2)), "TTL": 3600 * 10**9}
    lock = {"maxOwners": 2, "locks": [{"nodeID": held}, old]} if several else {"nodeID": held}
    kured = m.workload("DaemonSet", f"{bed.namespace}/kured", m.pod_spec())
    kured["metadata"]["annotations"] = {"weave.works/kured-node-lock": json.dumps(lock)}
    bed.admin.create(kured)
    until(lambda: all(bed.pods_on(node) for node in (held, expired, free)))
    plans = [opskit.plan(bed.connect(), "reboot", node) for node in (held, expired, free)]
    assert [[b.code for b in plan.blockers] for plan in plans] == [["other-actor"], [], []]


@pytest.mark.parametrize(("age", "codes"), [(30, ["other-actor"]), (9000, [])])
def test_a_medik8s_lease_blocks_until_it_expires(bed, age, codes):
    node = bed.node()
    with contextlib.suppress(Conflict):
        bed.admin.create({"kind": "Namespace", "metadata": {"name": "medik8s-leases"}})
    renewed = f"{utcnow() - timedelta(seconds=age):%Y-%m-%dT%H:%M:%S.%fZ}"
    spec = {"holderIdentity": "nhc", "leaseDurationSeconds": 3600, "renewTime": renewed}
    meta = m.metadata(f"medik8s-leases/node-{node}")
    bed.admin.create({"kind": "Lease", "metadata": meta, "spec": spec})
    assert [b.code for b in opskit.plan(bed.connect(), "reboot", node).blockers] == codes


@pytest.mark.parametrize(
    ("replicas", "volume", "why"),
    [
        (1, None, "one replica"),
        (2, {"emptyDir": {"medium": "Memory"}}, "emptyDir"),
        (2, {"hostPath": {"path": "/x"}}, "hostPath"),
    ],
)
def test_koordinators_likely_refusals(bed, replicas, volume, why):
    node, _ = bed.movable(replicas, volumes=[{"name": "v", **volume}] if volume else [])
    plan = opskit.plan(bed.connect(), "migrate", node, reason="x", route="koordinator")
    assert {(b.code, why in b.message) for b in plan.blockers} == {("likely-failure", True)}
    assert not opskit.plan(bed.connect(), "migrate", node).blockers
    ended = plan.confirmed("x", ["likely-failure"]).start().wait()
    assert (ended.state, "ForbiddenMigratePod" in ended.message) == ("failed", True)


@pytest.mark.parametrize(
    "label", ["jobset.sigs.k8s.io/jobset-name", "leaderworkerset.sigs.k8s.io/name"]
)
def test_a_group_that_restarts_as_a_whole_cannot_use_a_hold(bed, label):
    node = bed.node()
    bed.pod(node, 4, spec=KOORD, labels={label: "llm"})
    assert refusal(bed, "migrate", node).code == "nothing-to-move"
    assert "new controller" in repr(opskit.plan(bed.connect(), "migrate", node))


def test_a_gpu_pod_that_tolerates_the_cordon_would_come_straight_back(bed):
    node = bed.node()
    bed.pod(node, 8, spec=TOLERANT)
    assert "tolerates the cordon" in refusal(bed, "reboot", node).message


@pytest.mark.parametrize("kind", ["drain", "reboot"])
def test_a_light_pod_that_comes_back_is_named_and_evicted_only_once(bed, kind):
    node = bed.node()
    spec = m.pod_spec(nodeSelector={"kubernetes.io/hostname": node}, **TOLERANT)
    bed.admin.create(m.workload("ReplicaSet", f"{bed.namespace}/operator", spec, replicas=1))
    until(lambda: bed.pods_on(node))
    release = bed.slow_pod(node)
    plan = opskit.plan(bed.connect(), kind, node, reason="x")
    assert any("tolerates the cordon" in note for note in plan.notes)
    running = plan.start()
    until(lambda: len(bed.admin.items("Event", bed.namespace)) and running.record.evicted)
    first = {pod.uid for pod in running.record.pods}
    until(lambda: {pod["metadata"]["uid"] for pod in bed.pods_on(node)} - first)
    release()
    journal = running.result()
    assert (len(journal.evicted), "tolerates the cordon" in journal.message) == (2, True)


def test_a_grace_period_beyond_the_deadline(bed):
    node, cluster = bed.node(), bed.connect()
    bed.pod(node, spec={"terminationGracePeriodSeconds": 3600})
    assert any("grace period" in note for note in opskit.plan(cluster, "drain", node).notes)
    assert "grace period" not in repr(opskit.plan(cluster, "drain", node, drain_timeout=4000))


def test_a_reset_cannot_clear_the_eks_agents_condition(bed):
    node = busy(bed)
    fault = m.condition("AcceleratedHardwareReady", "False", "NvidiaXID119Error", "XID-119")
    bed.admin.set_conditions(node, fault)
    assert "Reboot" in refusal(bed, "gpu-reset", node, gpus="all").message


@pytest.mark.parametrize("kind", ["reboot", "terminate", "gpu-reset"])
def test_a_machine_is_not_hit_through_one_of_its_two_nodes(bed, kind):
    real, cluster = bed.node(), bed.connect()
    twin = m.node(f"{real}-again")
    twin["spec"]["providerID"] = bed.get(real)["spec"]["providerID"]
    bed.admin.create(twin)
    until(lambda: len(cluster.nodes()) == 2)

    def planned():
        return opskit.plan(
            cluster, kind, real, reason="x", gpus="all" * (kind == "gpu-reset") or None
        )

    with pytest.raises(ActionRefused, match=f"{real}-again is the same machine as {real}"):
        planned().run()
    assert (bed.signals(real), bed.cordoned(real)) == (0, False)
    bed.admin.set_conditions(f"{real}-again", m.condition("Ready", "Unknown", "NodeStatusUnknown"))
    until(lambda: not cluster.node(f"{real}-again").ready)
    assert "same-machine" not in [each.code for each in planned().blockers]
    assert "It is not Ready, and is left as it is" in repr(planned())
