import itertools

import pytest
from prometheus_client import CollectorRegistry, generate_latest

import opskit
from opskit import nodeclaims as nc
from opskit.errors import InvalidInput, NotCaptured, NotFound
from opskit.model.claims import NODE_POOL, PROVISIONER, NodeClaim
from opskit.model.decoding import from_json
from opskit.nodeclaims.conversion import to_manifest
from opskit.nodeclaims.deadlines import repair_deadline
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.objects import at, node, pod, recording, rows

KUBELET = {
    "maxPods": 9,
    "containerRuntime": "containerd",
    "evictionHard": {"memory.available": "5%"},
}
REFERENCE = {"apiVersion": "karpenter.k8s.aws/v1alpha1", "kind": "AWSNodeTemplate", "name": "t"}


def claim(name, machine="", *conditions, kind="NodeClaim", labels=None, **spec):
    return {
        "apiVersion": "karpenter.sh/" + ("v1" if kind == "NodeClaim" else "v1alpha5"),
        "kind": kind,
        "metadata": {"name": name, "labels": labels or {}, "creationTimestamp": m.at(at(0))},
        "spec": spec,
        "status": {
            "providerID": machine and f"sandbox:///{machine}",
            "nodeName": "a",
            "conditions": conditions,
        },
    }


def pool(kind, **spec):
    version = "v1" if kind == "NodePool" else "v1alpha5"
    return {
        "apiVersion": f"karpenter.sh/{version}",
        "kind": kind,
        "metadata": {"name": "p"},
        "spec": spec,
    }


@pytest.fixture
def mixed():
    return recording(
        node("a"),
        node("b"),
        node("b2") | {"spec": node("b")["spec"]},
        node("metal") | {"spec": {}},
        node("shared"),
        claim("same", "a", labels={NODE_POOL: "p"}),
        claim("same", "shared", kind="Machine", labels={PROVISIONER: "p"}),
        claim("rival", "shared"),
        claim("twice", "b"),
        claim("unlaunched"),
        pool("NodePool", weight=3),
        pod("bound", "a"),
        pod("unbound"),
    )


def test_list_and_get_keep_the_two_kinds_apart(mixed):
    assert [c.claim_key for c in nc.list_claims(mixed)][-2:] == [
        ("unlaunched", False),
        ("same", True),
    ]
    assert [c.kind for c in nc.list_claims(mixed, PROVISIONER)] == ["Machine"]
    assert (nc.get(mixed, "same").kind, nc.get(mixed, nc.ClaimKey("same", True)).kind) == (
        "NodeClaim",
        "Machine",
    )
    with pytest.raises(NotFound, match="no Machine"):
        nc.get(mixed, nc.ClaimKey("twice", True))
    with pytest.raises(NotCaptured):
        nc.list_claims(recording(node("a")))


def test_nodes_for_a_claim_go_by_provider_id(mixed):
    found = {
        name: [n.name for n in nc.nodes_for(mixed, nc.get(mixed, name))]
        for name in ("same", "twice", "unlaunched")
    }
    assert found == {"same": ["a"], "twice": ["b", "b2"], "unlaunched": []}
    assert nc.node_for(mixed, nc.get(mixed, "same")).name == "a"


@pytest.mark.parametrize(
    ("name", "error", "other", "text"),
    [
        ("unlaunched", nc.NodeNotFound, nc.DuplicateNode, "no nodes found for provider id ''"),
        (
            "twice",
            nc.DuplicateNode,
            nc.NodeNotFound,
            "multiple found for provider id 'sandbox:///b'",
        ),
    ],
)
def test_the_two_errors_can_be_told_apart_and_ignored(mixed, name, error, other, text):
    with pytest.raises(error, match=text) as caught, nc.ignoring(other):
        nc.node_for(mixed, nc.get(mixed, name))
    assert caught.value.provider_id == nc.get(mixed, name).provider_id
    with nc.ignoring(error):
        raise RuntimeError("wrapped") from caught.value
    assert [
        nc.caused_by(e, k) for e, k in ((caught.value, error), (caught.value, other), (None, error))
    ] == [True, False, False]


def test_the_claim_for_a_node(mixed):
    assert nc.claim_for(mixed, mixed.node("a")).name == "same"
    with pytest.raises(NotFound):  # An empty provider ID must not match an unlaunched claim.
        nc.claim_for(mixed, mixed.node("metal"))
    with pytest.raises(nc.DuplicateClaim):
        nc.claim_for(mixed, mixed.node("shared"))


def test_azure_ids_match_in_any_case():
    azure = claim("c")
    azure["status"]["providerID"] = "azure:///resourceGroups/RG/vm"
    cluster = recording(
        node("a") | {"spec": {"providerID": "azure:///resourceGroups/rg/vm"}}, azure
    )
    assert nc.node_for(cluster, nc.get(cluster, "c")).name == "a"


def test_which_claims_an_event_affects(mixed):
    bound, unbound = mixed.pods()
    changes = (
        bound,
        unbound,
        mixed.node("b2"),
        mixed.node("metal"),
        nc.owner(mixed, nc.get(mixed, "same")),
    )
    assert [[key.name for key in nc.affected_claims(mixed, c)] for c in changes] == [
        ["same"],
        [],
        ["twice"],
        [],
        ["same"],
    ]


@pytest.mark.parametrize(
    ("labels", "key"),
    [
        ({NODE_POOL: "", PROVISIONER: "old"}, ("", False)),
        ({PROVISIONER: "old"}, ("old", True)),
        ({}, ("", False)),
    ],
)
def test_the_owner_key_goes_by_which_label_is_present(labels, key):
    assert nc.owner_key(from_json(NodeClaim, claim("c", labels=labels))) == key


def test_the_owner_has_no_fallback(mixed):
    assert nc.owner(mixed, nc.get(mixed, "same")).spec.weight == 3
    with pytest.raises(NotFound, match="no NodePool ''"):
        nc.owner(mixed, nc.get(mixed, "twice"))
    with pytest.raises(NotCaptured):
        nc.owner(mixed, nc.get(mixed, nc.ClaimKey("same", True)))


@pytest.mark.parametrize(
    ("enabled", "policy"),
    [
        (True, {"consolidationPolicy": "WhenUnderutilized"}),
        (False, {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "30s"}),
    ],
)
def test_a_provisioner_becomes_a_pool(enabled, policy):
    shared = {"taints": [{"key": "k"}], "requirements": [{"key": "k", "operator": "Exists"}]}
    provisioner = pool(
        "Provisioner",
        **shared,
        labels={"a": "b"},
        kubeletConfiguration=KUBELET,
        providerRef=REFERENCE,
        ttlSecondsUntilExpired=60,
        ttlSecondsAfterEmpty=30,
        consolidation={"enabled": enabled},
        limits={"resources": {"cpu": "9"}},
        weight=5,
    )
    cluster = recording(provisioner, node("a", labels={PROVISIONER: "p"}))
    spec = nc.owner(cluster, cluster.node("a")).spec
    assert spec.template == {
        "metadata": {"labels": {"a": "b"}},
        "spec": shared | {"kubelet": KUBELET, "nodeClassRef": REFERENCE},
    }
    assert (spec.disruption, spec.limits, spec.weight) == (
        {"expireAfter": "60s"} | policy,
        {"cpu": "9"},
        5,
    )


def test_a_machine_converts_and_converts_back():
    names = ["Launched", "Registered", "Initialized", "Empty", "Expired", "Drifted"]
    conditions = [
        {"type": f"Machine{n}", "status": "True", "severity": "Warning"} for n in [*names, "Other"]
    ]
    machine = claim(
        "m",
        "a",
        *conditions,
        kind="Machine",
        labels={PROVISIONER: "p"},
        kubelet=KUBELET,
        machineTemplateRef=REFERENCE,
    )
    converted = nc.from_machine(machine)
    assert [c.type for c in converted.status.conditions] == [*names, "MachineOther"]
    assert (converted.is_machine, converted.spec.kubelet, converted.spec.node_class_ref.kind) == (
        True,
        KUBELET,
        "AWSNodeTemplate",
    )
    assert to_manifest(converted) == machine | {
        "status": machine["status"] | {"conditions": conditions}
    }
    empty = nc.from_machine(claim("m", kind="Machine")).spec
    assert (empty.kubelet, empty.node_class_ref) == (None, None)
    assert (
        "containerRuntime"
        not in to_manifest(from_json(NodeClaim, claim("c", kubelet=KUBELET)))["spec"]["kubelet"]
    )


@pytest.mark.parametrize("initialized", [False, True])
def test_a_pseudo_claim_from_a_node(initialized):
    labels = {"beta.kubernetes.io/arch": "amd64"} | (
        {"karpenter.sh/initialized": "false"} if initialized else {}
    )
    real = recording(node("a", labels=labels, allocatable={"cpu": "1"})).node("a")
    made = nc.from_node(real)
    assert (made.name, made.uid, made.provider_id, made.is_machine) == (
        "a",
        "",
        real.provider_id,
        False,
    )
    assert (made.spec.resources.requests, made.metadata.finalizers) == (
        {"cpu": "1"},
        ("karpenter.sh/termination",),
    )
    assert ("kubernetes.io/arch", "In", ("amd64",)) in [
        (r.key, r.operator, r.values) for r in made.spec.requirements
    ]
    true = {c.type for c in made.status.conditions if c.status == "True"}
    assert true == {"Launched", "Registered", *["Initialized", "Ready"] * initialized}


def test_adding_the_owner_is_idempotent_and_drops_provisioners(mixed):
    owned = node("a")
    owned["metadata"]["ownerReferences"] = [{"kind": "Provisioner"}, {"kind": "Other"}]
    machine = nc.get(mixed, nc.ClaimKey("same", True))
    twice = nc.with_owner(nc.with_owner(recording(owned).node("a"), machine), machine)
    other, ours = twice.metadata.owner_references
    assert (other.kind, ours.kind, ours.uid, ours.block_owner_deletion, ours.controller) == (
        "Other",
        "Machine",
        machine.uid,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("kind", "family", "label"),
    [("NodeClaim", "nodeclaims", "nodepool"), ("Machine", "machines", "provisioner")],
)
def test_the_seven_counters(kind, family, label):
    def version(*types):
        conditions = [m.condition(type_, "True", "Why") for type_ in types]
        return from_json(NodeClaim, claim("c", "", *conditions, kind=kind, labels={NODE_POOL: "p"}))

    counters, registry = nc.LifecycleCounters(), CollectorRegistry()
    registry.register(counters)
    stages = ("Launched", "Registered", "Initialized", "Drifted", "DisruptionReason")
    history = [None, *(version(*stages[:n]) for n in (0, 1, 1, 3, 5)), None]
    for old, new in itertools.pairwise(history):
        counters.observe(old, new)
    extra = {
        "created": ',reason="observed"',
        "terminated": ',reason="Why"',
        "drifted": ',type="Why"',
        "disrupted": ',type="Why"',
    }
    names = (*extra, "launched", "registered", "initialized")
    samples = {line for line in generate_latest(registry).decode().splitlines() if line[0] != "#"}
    assert samples == {
        f'karpenter_{family}_{name}{{{label}="p"{extra.get(name, "")}}} 1.0' for name in names
    }


def test_counters_follow_a_live_cluster(bed):
    old, counters = bed.claimed_node(), nc.LifecycleCounters()
    stop = counters.follow(cluster := bed.connect(watch=26))
    bed.claimed_node()
    nc.delete(cluster, nc.get(cluster, f"h100-{old}"))
    until(lambda: len(counters.table()) == 5)
    stop()
    assert set(counters.table()["count"]) == {1}


def test_the_audit(cluster, mixed):
    assert rows(nc.audit(cluster).query("problem != ''"), "claim", "problem") == [
        ("h100-gpu-058", "drifted"),
        ("h100-gpu-059", "near expiry"),
        ("h100-gpu-062", "duplicate nodes"),
        ("h100-lost", "stuck, no node"),
    ]
    assert "duplicate claims" in set(nc.audit(mixed)["problem"])


def test_a_gpu_that_never_registered_and_a_node_with_no_claim():
    stages = [
        m.condition("Launched", "True", since=at(10)),
        m.condition("Registered", "True", since=at(70)),
    ]
    stuck = m.condition("Initialized", "Unknown", "ResourceNotRegistered", "nvidia.com/gpu")
    stray = node(
        "stray",
        m.condition("AcceleratedHardwareReady", "False", since=at(3670)),
        labels={NODE_POOL: "p"},
    )
    cluster = recording(node("a"), stray, claim("c", "a", *stages, stuck))
    table = nc.audit(cluster)
    assert rows(table, "node", "problem") == [("stray", "no claim"), ("a", "stuck")]
    assert "ResourceNotRegistered" in table["detail"][1]
    assert rows(nc.stages(cluster), "seconds", "finished") == [
        (10, True),
        (60, True),
        (3600, False),
    ]
    assert repair_deadline(cluster.node("stray")) == at(3670 + 600)


@pytest.mark.parametrize(
    ("sample", "stage"),
    [("healthy", "Initialized"), ("launch-failed", "Created"), ("registration-failed", "Launched")],
)
def test_public_samples(data, sample, stage):
    cluster = opskit.load(data / "samples" / "karpenter-nodeclaims" / f"nodeclaim-{sample}.yaml")
    (found,) = nc.audit(cluster).itertuples()
    assert (found.stage, "stuck" in found.problem) == (stage, sample != "healthy")


def test_conditions_convert_on_their_own():
    given = [
        {"type": "MachineDrifted", "status": "True", "severity": "Warning", "reason": None},
        {"type": "MachineOther", "message": "kept"},
        {"type": "MachineLaunched", "lastTransitionTime": m.at(at(5))},
    ]
    converted = nc.convert_conditions(given)
    assert [each.type for each in converted] == ["Drifted", "MachineOther", "Launched"]
    assert (converted[0].severity, converted[1].message) == ("Warning", "kept")
    assert converted[2].last_transition_time == at(5)
    assert nc.convert_conditions(converted) == converted
    assert nc.convert_conditions(None) == ()


def test_the_kubelets_settings_and_the_class_reference_convert_on_their_own():
    kubelet = nc.convert_kubelet(KUBELET | {"unknown": 1})
    assert kubelet == KUBELET
    assert kubelet["evictionHard"] is not KUBELET["evictionHard"]
    reference = nc.convert_node_class_ref(REFERENCE)
    assert [reference.api_version, reference.kind, reference.name] == [*REFERENCE.values()]
    assert nc.convert_kubelet(None) is nc.convert_node_class_ref(None) is None


@pytest.mark.parametrize(
    ("convert", "given"),
    [
        (nc.from_machine, "a-name"),
        (nc.convert_conditions, {"type": "MachineEmpty"}),
        (nc.convert_conditions, [{"lastTransitionTime": "yesterday"}]),
        (nc.convert_kubelet, [1]),
        (nc.convert_node_class_ref, {"name": 5}),
    ],
)
def test_a_converter_says_what_it_expected(convert, given):
    with pytest.raises(InvalidInput, match=r"Expected a|This is not a"):
        convert(given)


def test_a_caller_counts_with_reasons_of_its_own():
    ours = from_json(NodeClaim, claim("c", labels={NODE_POOL: "p"}))
    counters = nc.LifecycleCounters()
    counters.created(ours, "provisioning").inc(2)
    counters.created(ours, "observed").inc()
    counters.observe(None, ours)
    counters.disrupted(ours, "Empty").inc()
    counters.drifted(nc.from_machine(claim("m", kind="Machine")), "AMI").inc()
    counters.terminated(ours, "expired").inc()
    for counter in (counters.launched, counters.registered, counters.initialized):
        assert counter(ours).value == 0
    assert rows(counters.table(), "counter", "pool", "why", "count") == [
        ("karpenter_nodeclaims_created", "p", "observed", 2),
        ("karpenter_nodeclaims_created", "p", "provisioning", 2),
        ("karpenter_nodeclaims_disrupted", "p", "Empty", 1),
        ("karpenter_machines_drifted", "", "AMI", 1),
        ("karpenter_nodeclaims_initialized", "p", "", 0),
        ("karpenter_nodeclaims_launched", "p", "", 0),
        ("karpenter_nodeclaims_registered", "p", "", 0),
        ("karpenter_nodeclaims_terminated", "p", "expired", 1),
    ]
    with pytest.raises(InvalidInput, match="cannot rise by -1"):
        counters.launched(ours).inc(-1)
    with pytest.raises(InvalidInput, match="Expected a NodeClaim"):
        counters.launched("c")
