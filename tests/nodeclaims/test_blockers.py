"""What the audit holds against a replacement or a removal. The time is 03:00 UTC on a Sunday."""

import pytest

import opskit
from opskit import nodeclaims as nc
from opskit.model.claims import DO_NOT_DISRUPT, NODE_POOL
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.objects import T0, at, event, node, pod, recording

DAY = 86400
STARTED = ("Launched", "Registered", "Initialized")
PROTECTED = {DO_NOT_DISRUPT: "true"}
EVERY_TAINT = [{"operator": "Exists"}]
NONE_FOR_DRIFT = {"nodes": "0", "reasons": ["Drifted"]}


def claim(name, *true, version="v1", conditions=(), meta=(), **spec):
    metadata = {"name": name, "labels": {NODE_POOL: "p"}, "creationTimestamp": m.at(at(-DAY))}
    reached = [m.condition(each, "True", since=at(-DAY)) for each in true]
    return {
        "apiVersion": f"karpenter.sh/{version}",
        "kind": "NodeClaim",
        "metadata": metadata | dict(meta),
        "spec": spec,
        "status": {"providerID": f"sandbox:///{name}", "conditions": [*reached, *conditions]},
    }


def drifted(**options):
    return claim("a", *STARTED, "Drifted", **options)


def deleted(annotations=(), **options):
    meta = {"deletionTimestamp": m.at(at(-600)), "annotations": dict(annotations)}
    return claim("a", *STARTED, meta=meta, **options)


def pool(*budgets, name="p", status=(), **spec):
    disruption = {"disruption": {"budgets": list(budgets)}} if budgets else {}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": disruption | spec,
        "status": dict(status),
    }


def pdb(name="b", allowed=0, namespace="ml", **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {}} | spec,
        "status": {"disruptionsAllowed": allowed},
    }


def worker(owner="", tolerations=(), **options):
    made = pod("w", "a", **options)
    made["spec"]["tolerations"] = list(tolerations)
    if owner:
        made["metadata"]["ownerReferences"] = [{"kind": owner, "name": "o", "controller": True}]
    return made


def peers(count, *true, ready="True"):
    names = [f"{ready}-{len(true)}-{n}".lower() for n in range(count)]
    nodes = [node(name, m.condition("Ready", ready, since=at(-60))) for name in names]
    return [*nodes, *(claim(name, *(true or STARTED)) for name in names)]


def audited(*items, host=None):
    """The row of the claim "a", from a dump that holds only these and the clock."""
    clock = node("clock", m.condition("Ready", "True", since=T0))
    cluster = recording(host or node("a"), clock, *items)
    assert cluster.now() == T0
    return nc.audit(cluster).set_index("claim").loc["a"]


def judged(*items, host=None):
    """As `audited`, with every kind captured. Later items replace the usual ones."""
    usual = [drifted(), pool(), pod("elsewhere", "clock"), pdb(namespace="other")]
    by_key = {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each
        for each in (*usual, *items)
    }
    return audited(*by_key.values(), host=host)


def test_with_nothing_in_the_way_it_promises():
    assert judged().detail == "Karpenter will replace it (Drifted)."
    assert judged(worker()).detail.endswith("(Drifted), if it finds room for its pods.")


def test_it_promises_nothing_about_what_it_could_not_read():
    assert audited(drifted()).detail == (
        "Karpenter may replace it (Drifted). "
        "Not checked, since they could not be read: pods, nodepools."
    )
    assert audited(drifted(), pool(), worker()).detail.endswith("read: poddisruptionbudgets.")
    table = nc.audit(recording(drifted(), pool()))
    assert [gap.source for gap in table.attrs["gaps"]] == ["nodes"]
    assert list(table["blocked_by"]) == [""]


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([pool({"nodes": "10%"}, NONE_FOR_DRIFT)], "(nodes: 0, reasons: Drifted) allows 0 nodes"),
        ([pool({"nodes": "0%"})], "allows 0 nodes"),
        ([pool({"nodes": 0})], "allows 0 nodes"),
        ([pool({"nodes": "0", "reasons": ["Empty", "Underutilized"]})], ""),
        ([pool(disruption={"budgets": []}), *peers(3, ready="False")], ""),
        # By default a tenth, rounded up, of the machines that have started and are not ending.
        ([*peers(8), *peers(1, ready="Unknown")], "1 node out, and that is spent on unknown-0-0"),
        ([*peers(9), *peers(1, ready="Unknown")], ""),
        ([*peers(9, "Launched"), *peers(1, ready="False")], "allows 1 node"),
        (peers(1, "Launched", "Registered", ready="False"), ""),
        (peers(1, *STARTED, "DisruptionReason"), "allows 1 node"),
        (peers(1, *STARTED, "InstanceTerminating", ready="False"), ""),
        (
            [
                drifted(version="v1beta1"),
                claim("b", *STARTED, "DisruptionReason", version="v1beta1"),
            ],
            "",
        ),
        ([pool({"nodes": "lots", "reasons": ["Empty"]})], "cannot be read"),
        ([pool({"nodes": "5", "schedule": "@daily"})], "cannot be read"),
        ([pool(disruption={"budgets": "none"})], "cannot be read"),
    ],
)
def test_budgets(items, words):
    row = judged(*items)
    assert (row.problem, row.blocked_by) == ("drifted", "budget" if words else "")
    assert words in row.detail
    assert ("will replace" in row.detail) == (not words)


def frozen(schedule, duration):
    return {"nodes": "0", "schedule": schedule, "duration": duration}


@pytest.mark.parametrize(
    ("budgets", "ending"),
    [
        ([frozen("0 9 * * mon-fri", "8h")], "will replace it (Drifted)."),
        ([frozen("0 18 * * fri", "62h")], "until 2026-03-02 08:00:00 UTC."),
        ([frozen("@daily", "4h"), frozen("0 4 * * *", "90m")], "until 2026-03-01 05:30:00 UTC."),
        ([frozen("@daily", "24h")], "Its schedules leave no gap."),
        ([frozen("@daily", "4h"), NONE_FOR_DRIFT], "allows 0 nodes out."),
        # A window that allows some does not lift a budget that always allows none.
        (
            [frozen("@daily", "4h") | {"nodes": "5"}, {"nodes": "0"}],
            "(nodes: 0) allows 0 nodes out.",
        ),
    ],
)
def test_a_scheduled_budget_says_when_it_ends(budgets, ending):
    assert judged(pool(*budgets)).detail.endswith(ending)


UNREADY = m.running(at(-60)) | {"conditions": [m.condition("Ready", "False", since=at(-60))]}
LETS_UNHEALTHY_GO = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}


@pytest.mark.parametrize(
    ("items", "by", "words"),
    [
        ([worker(annotations=PROTECTED)], "do-not-disrupt", "is set on ml/w."),
        ([worker("DaemonSet", EVERY_TAINT, annotations=PROTECTED)], "do-not-disrupt", "ml/w"),
        ([worker(annotations={DO_NOT_DISRUPT: "2h"})], "do-not-disrupt", "until 2026-03-01 04:00"),
        ([worker(annotations={DO_NOT_DISRUPT: "1h"})], "", ""),
        ([worker(annotations={DO_NOT_DISRUPT: "yes"})], "", ""),
        ([worker(annotations=PROTECTED, status=m.exited(0, "", at(-9), at(-8)))], "", ""),
        ([worker(annotations={"karpenter.sh/do-not-evict": "true"})], "", ""),
        (
            [drifted(version="v1beta1"), worker(annotations={"karpenter.sh/do-not-evict": "true"})],
            "do-not-disrupt",
            "do-not-evict is set",
        ),
        ([drifted(meta={"annotations": PROTECTED})], "", ""),
        ([worker(), pdb()], "PDB", "ml/b allows no eviction of ml/w."),
        ([worker(), pdb(allowed=1)], "", ""),
        ([worker(), pdb(allowed=1), pdb("c", 1)], "PDB", "ml/b, ml/c overlap"),
        ([worker(), pdb(selector={"matchLabels": {"app": "db"}})], "", ""),
        ([worker("Node"), pdb()], "", ""),
        ([worker(tolerations=EVERY_TAINT), pdb()], "", ""),
        ([worker(status=UNREADY), pdb()], "PDB", ""),
        ([worker(status=UNREADY), pdb(**LETS_UNHEALTHY_GO)], "", ""),
        ([worker(), pdb(**LETS_UNHEALTHY_GO)], "PDB", ""),
        ([drifted(terminationGracePeriod="2h"), worker(), pdb()], "", "grace period of 2h"),
        ([claim("a", "Launched", "Registered", "Drifted")], "start-up", "an initialized Node"),
    ],
)
def test_pods_and_the_claim_itself(items, by, words):
    row = judged(*items)
    assert row.blocked_by == by
    assert words in row.detail
    assert ("cannot replace" in row.detail) == bool(by)


def test_a_grace_period_overrides_neither_the_node_nor_the_budget():
    host = node("a")
    host["metadata"]["annotations"] = PROTECTED
    row = judged(drifted(terminationGracePeriod="2h"), pool(NONE_FOR_DRIFT), host=host)
    assert row.blocked_by == "do-not-disrupt, budget"


NOT_READY = {"conditions": [m.condition("Ready", "False", "Unhealthy", "NodeClassReady=False", T0)]}


@pytest.mark.parametrize(
    ("items", "by", "words"),
    [
        ([worker(), pool(limits={m.GPU: 15})], "limits", "may be unable"),
        ([worker(), pool(limits={m.GPU: "16", "amd.com/gpu": "0"})], "", "will replace"),
        ([worker(), pool(limits={m.GPU: "16"}), *peers(1)], "limits", f"{m.GPU}, 16."),
        (
            [worker(), pool(limits={"cpu": "1k"}, status={"resources": {"cpu": "900"}})],
            "limits",
            "",
        ),
        ([worker("DaemonSet"), pool(limits={m.GPU: "8"})], "", "will replace"),
        ([pool(replicas=1, limits={"nodes": "1"})], "limits", "cannot replace"),
        ([worker(), pool(status=NOT_READY)], "pool", "NodeClassReady=False"),
        ([drifted(meta={"labels": {NODE_POOL: "gone"}})], "pool", "no pool 'gone'"),
    ],
)
def test_a_pool_that_cannot_launch_the_replacement(items, by, words):
    row = judged(*items)
    assert (row.blocked_by, words in row.detail) == (by, True)


@pytest.mark.parametrize(
    ("kind", "said", "age", "by"),
    [
        ("NodeClaim", "Not all pods would schedule, ml/w => no instance type", 60, "Karpenter"),
        ("Node", "Node is nominated for a pending pod", 900, "Karpenter"),
        ("Node", "Not all pods would schedule", 3600, ""),
        ("Node", 'Pdb "ml/since-deleted" prevents pod evictions', 60, ""),
    ],
)
def test_karpenters_own_recent_word_stands(kind, said, age, by):
    row = judged(event(kind, "a", "DisruptionBlocked", said, at(-age), "Normal", "default"))
    assert (row.blocked_by, said in row.detail) == (by, bool(by))


ATTACHED = m.condition("VolumesDetached", "Unknown", "AwaitingVolumeDetachment", since=T0)
REPAIRED = {"karpenter.sh/nodeclaim-termination-timestamp": m.at(at(5))}


@pytest.mark.parametrize(
    ("items", "by", "ending"),
    [
        ([deleted(), worker(), pool({"nodes": "0"})], "", "is being deleted."),
        ([deleted(), worker(), pdb()], "PDB", "waits without limit."),
        ([deleted(), worker(tolerations=EVERY_TAINT, annotations=PROTECTED)], "", "deleted."),
        (
            [deleted(terminationGracePeriod="1h"), worker(annotations=PROTECTED)],
            "do-not-disrupt",
            "until 2026-03-01 03:50:00 UTC at most.",
        ),
        ([deleted(REPAIRED), worker(), pdb()], "PDB", "03:00:05 UTC at most."),
        ([deleted(conditions=[ATTACHED])], "volumes", "waits without limit."),
    ],
)
def test_what_holds_up_a_removal(items, by, ending):
    row = judged(*items)
    assert (row.problem, row.blocked_by) == ("being removed", by)
    assert row.detail.endswith(ending)


@pytest.mark.parametrize(("version", "by"), [("v1", ""), ("v1beta1", "do-not-disrupt")])
def test_only_before_v1_can_a_pod_put_off_expiry(version, by):
    expired = claim("a", *STARTED, version=version, expireAfter="1h")
    row = judged(expired, worker(annotations=PROTECTED))
    assert (row.problem, row.blocked_by) == ("near expiry", by)


def test_a_stuck_claim_names_all_that_it_waits_for():
    said = m.condition("Initialized", "Unknown", "StartupTaintsExist", '"cni" still exists', T0)
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("cni", "csi", "lifted")]
    requests = {m.GPU: "8", "vpc.amazonaws.com/efa": "4", "amd.com/gpu": "0"}
    spec = {"startupTaints": taints, "resources": {"requests": requests}}
    stuck = claim("a", "Launched", "Registered", conditions=[said], **spec)
    assert audited(stuck, host=node("a", taints=taints[:2])).detail == (
        'Not Initialized for over 15 min. StartupTaintsExist: "cni" still exists. '
        "Its Node still has the startup taint csi. "
        "Its Node offers no vpc.amazonaws.com/efa, which the claim requests."
    )


def test_before_v1_a_false_condition_may_only_mean_not_yet():
    stages = [m.condition(each, "True", since=at(-60)) for each in ("Launched", "Registered")]
    stages.append(m.condition("Initialized", "False", "NodeNotReady", since=at(-60)))
    assert audited(claim("a", version="v1beta1", conditions=stages)).problem == ""


def test_the_audit_and_the_server_agree_on_what_bars_an_eviction(bed):
    host = bed.claimed_node()
    bed.admin.patch("Node", host, {"metadata": {"annotations": PROTECTED}})
    drift = [m.condition(each, "True") for each in (*STARTED, "Drifted")]
    bed.admin.set_status("NodeClaim", f"h100-{host}", {"conditions": drift})
    key = f"{bed.namespace}/w"
    bed.admin.create(m.pod(key, host, labels={"app": "w"}))

    def add_budget(name, spare):
        spec = {"selector": {"matchLabels": {"app": "w"}}, "minAvailable": 1 - spare}
        metadata = m.metadata(f"{bed.namespace}/{name}")
        bed.admin.create({"kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})

        def status():
            return bed.admin.get("PodDisruptionBudget", f"{bed.namespace}/{name}")["status"]

        until(lambda: status()["currentHealthy"] == 1, "the budget's status")

    def verdicts():
        with bed.connect() as cluster:
            is_blocked = "PDB" in nc.audit(cluster)["blocked_by"][0]
        body = {"metadata": {"name": "w"}, "deleteOptions": {"dryRun": ["All"]}}
        path = f"/api/v1/namespaces/{bed.namespace}/pods/w/eviction"
        try:
            bed.admin.transport.request("POST", path, None, body)
        except opskit.errors.ApiError:
            return is_blocked, True
        return is_blocked, False

    add_budget("tight", spare=0)
    assert verdicts() == (True, True)
    bed.admin.delete("PodDisruptionBudget", f"{bed.namespace}/tight")
    add_budget("loose", spare=1)
    assert verdicts() == (False, False)
    add_budget("second", spare=1)
    assert verdicts() == (True, True)
