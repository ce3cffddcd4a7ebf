import pytest

import opskit
from opskit.errors import ActionFailed, ActionRefused, InvalidInput, NotFound, ReadOnly
from opskit.model.kinds import PODS
from opskit.remediation.catalog import BUILT_IN
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.stories.claims import claim
from tests.support.bed import LOCKS


def codes(plan):
    return sorted(blocker.code for blocker in plan.blockers)


def test_planning_writes_nothing(sandbox):
    cluster, before = sandbox.connect(), sandbox.writes()
    for kind in (spec.name for spec in BUILT_IN if spec.subject.is_node):
        plan = opskit.plan(cluster, kind, "gpu-050", gpus="all" if kind == "gpu-reset" else None)
        assert f"{kind} gpu-050" in repr(plan)
    assert sandbox.writes() == before


def test_a_plan_prices_the_whole_job(cluster):
    plan = opskit.plan(cluster, "drain", "gpu-033")
    assert (
        plan.cost
        == "Evicts 1 pod and stops 1 job (research/bert-finetune): work on 32 GPUs in all."
    )
    assert list(plan.pods["fate"]) == ["evict", "stay", "stay"]


def test_a_read_only_connection_cannot_write(bed):
    node, cluster = bed.node(), bed.connect(context={"writable": False})
    with pytest.raises(ActionRefused, match="writable = true"):
        opskit.plan(cluster, "cordon", node, reason="x").run()
    with pytest.raises(ReadOnly):
        cluster._api.evict(cluster._api.get(PODS, *bed.pod(node).split("/")[::-1]))


def test_a_context_that_points_elsewhere_is_refused(bed):
    with pytest.raises(InvalidInput, match="expects https://prod"):
        bed.connect(context={"server": "https://prod.invalid"})


def test_a_plan_is_used_once(bed):
    node = bed.node()
    plan = opskit.plan(bed.connect(), "reboot", node, reason="x")
    plan.run()
    for again in (plan, plan.confirmed("again")):
        with pytest.raises(ActionRefused, match="has been used"):
            again.run()
    assert bed.signals(node) == 1


@pytest.mark.parametrize("change", ["rebooted", "replaced", "new gpu pod", "other action"])
def test_a_plan_is_bound_to_what_it_showed(bed, change):
    node, cluster = bed.node(), bed.connect()
    plan = opskit.plan(cluster, "reboot", node, reason="x")
    if change == "rebooted":
        bed.admin.set_status("Node", node, {"nodeInfo": {"bootID": "other"}})
    elif change == "replaced":
        bed.admin.delete("Node", node)
        bed.admin.create(m.node(node))
    elif change == "new gpu pod":
        bed.pod(node, 8)
    else:
        opskit.plan(cluster, "gpu-reset", node, reason="x", gpus="all").run()
    with pytest.raises(ActionRefused, match="Since the plan was made"):
        plan.run()
    assert (bed.signals(node), bed.lease(node), bed.cordoned(node)) == (0, None, False)


@pytest.mark.parametrize(
    ("labels", "code", "overridable"),
    [
        ({"node-role.kubernetes.io/control-plane": ""}, "control-plane", False),
        ({"team": "storage"}, "excluded", False),
        ({"dgxc.nvidia.com/nvsentinel-state": "remediating"}, "other-actor", True),
        ({"nvidia.com/gpu-driver-upgrade-state": "drain-required"}, "other-actor", True),
    ],
)
def test_guards(bed, labels, code, overridable):
    cluster = bed.connect(guards={"exclude": ["team=storage"]})
    (blocker,) = opskit.plan(cluster, "reboot", bed.node(labels)).blockers
    assert (blocker.code, blocker.overridable) == (code, overridable)


def test_an_override_is_named_and_recorded(bed):
    breaker = m.metadata(f"{LOCKS}/circuit-breaker")
    bed.admin.create({"kind": "ConfigMap", "metadata": breaker, "data": {"status": "TRIPPED"}})
    cluster = bed.connect()
    plan = opskit.plan(cluster, "cordon", bed.node(), reason="x")
    with pytest.raises(ActionRefused, match="override: circuit-breaker"):
        plan.run()
    plan.confirmed("known false alarm", ["circuit-breaker"]).run()
    (row,) = opskit.actions(cluster).to_dict("records")
    assert (row["overrides"], row["reason"], row["user"]) == (
        "circuit-breaker",
        "known false alarm",
        "sandbox-user",
    )
    assert "OpskitCordonSucceeded" in [
        event["reason"] for event in bed.admin.items("Event", "default")
    ]


def test_lifting_someone_elses_cordon_is_an_override(bed):
    node, theirs = bed.node(), bed.connect(bed.user("reader", "operator"))
    opskit.plan(theirs, "cordon", node, reason="fan swap").run()
    assert codes(opskit.plan(theirs, "uncordon", node)) == []
    plan = opskit.plan(bed.connect(), "uncordon", node)
    assert codes(plan) == ["foreign-cordon"]
    assert theirs.identity in repr(plan)
    assert "fan swap" in repr(plan)
    opskit.plan(bed.connect(), "reboot", node, reason="x").run()
    assert bed.cordoned(node)
    plan = opskit.plan(bed.connect(), "uncordon", node, reason="x", overrides="foreign-cordon")
    assert plan.run().state == "succeeded"
    assert not bed.cordoned(node)


def test_warnings_about_nvcre_and_nvsentinel(bed):
    node = bed.node(annotations={"quarantineHealthEvent": "[]"})
    bed.pod(node, 8, labels={"nvcre.nvidia.com/job": "cert"})
    assert "hardware failure, which fails" in repr(opskit.plan(bed.connect(), "cordon", node))
    bed.admin.patch("Node", node, {"spec": {"unschedulable": True}})
    assert "cancels NVSentinel's repair" in repr(opskit.plan(bed.connect(), "uncordon", node))


def test_the_reader_role_reads_everything_and_is_told_what_it_lacks(bed, tmp_path):
    node, cluster = bed.claimed_node(), bed.connect(bed.user("reader"))
    bed.pod(node, 8)
    assert opskit.snapshot(cluster, tmp_path / "all.json.gz") == {}
    assert opskit.scan(cluster).empty
    plan = opskit.plan(cluster, "reboot", node)
    assert codes(plan) == ["rbac"]
    assert f"create pods/eviction in {bed.namespace}" in plan.blockers[0].message


@pytest.mark.parametrize("released", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_the_operator_role_is_enough_for_every_action(bed, released):
    cluster = bed.connect(bed.user("reader", "operator", released=released))
    node = bed.node()
    bed.pod(node, 8)
    runs = [
        *((kind, node, {}) for kind in ("cordon", "drain", "uncordon", "reboot")),
        ("reboot", node, {"route": "janitor"}),
        ("gpu-reset", node, {"gpus": "all"}),
        ("gpu-reset", node, {"gpus": "all", "route": "janitor"}),
        ("terminate", node, {}),
        ("terminate", bed.node(), {"route": "janitor"}),
        ("end-claim", bed.admin.create(claim("never-joined", []))["metadata"]["name"], {}),
        ("terminate", bed.claimed_node(), {}),
        ("migrate", bed.movable()[0], {}),
        ("migrate", bed.movable(2)[0], {"route": "koordinator"}),
    ]
    for kind, target, options in runs:
        assert opskit.plan(cluster, kind, target, reason="x", **options).run().state == "succeeded"


def test_an_uncordon_in_mid_action_stops_it(bed):
    node = bed.node()
    bed.pod(node, labels={"app": "db"})
    bed.budget("db", minAvailable=1)
    running = opskit.plan(
        bed.connect(), "reboot", node, reason="x", overrides="wait-for-pdb"
    ).start()
    until(lambda: running.record.step("drain").note)
    bed.admin.patch("Node", node, {"spec": {"unschedulable": None}})
    with pytest.raises(ActionFailed, match="Someone uncordoned"):
        running.result()
    assert (bed.signals(node), bed.cordoned(node)) == (0, False)


@pytest.mark.parametrize(
    ("kind", "options", "error"),
    [
        ("rebot", {}, "Did you mean 'reboot'"),
        ("reboot", {"overrides": "budgets"}, "Did you mean 'budget'"),
        ("reboot", {"route": "job"}, "Choose from"),
        ("reboot", {"gpus": "all"}, "Only gpu-reset"),
        ("cordon", {"reserve": True}, "evicts nothing"),
        ("gpu-reset", {}, 'say "all" explicitly'),
        ("gpu-reset", {"gpus": []}, 'say "all" explicitly'),
        ("gpu-reset", {"gpus": "GPU-455d8f70-2051..."}, "neither a whole GPU UUID"),
        ("gpu-reset", {"gpus": "0000:53:00.0,"}, "neither a whole GPU UUID"),
    ],
)
def test_bad_requests(cluster, kind, options, error):
    with pytest.raises(InvalidInput, match=error):
        opskit.plan(cluster, kind, "gpu-040", **options)


def test_a_wrong_name_or_no_reason_is_refused(cluster):
    with pytest.raises(NotFound, match="Did you mean 'gpu-0"):
        opskit.plan(cluster, "reboot", "gpu-17")
    with pytest.raises(InvalidInput, match="not a Kubernetes name"):
        opskit.plan(cluster, "reboot", "../pods")
    with pytest.raises(ActionRefused, match="without a reason"):
        opskit.plan(cluster, "reboot", "gpu-040", reason=" ").run()


@pytest.mark.parametrize(
    ("kind", "lifts"), [("cordon", False), ("drain", False), ("terminate", False), ("reboot", True)]
)
def test_a_plan_lists_only_the_steps_that_a_success_takes(bed, kind, lifts):
    steps = opskit.plan(bed.connect(), kind, bed.node()).steps
    assert [any(word in step for step in steps) for word in ("Lift", "back, if")] == [lifts] * 2


@pytest.mark.parametrize(
    ("argument", "said"),
    [("window", "Use opskit.plan_rollout"), ("overide", "Did you mean 'overrides'")],
)
def test_an_argument_that_plan_does_not_take_names_the_next_step(argument, said):
    with pytest.raises(InvalidInput, match=said):
        opskit.plan(None, "reboot", "n1", **{argument: "x"})
