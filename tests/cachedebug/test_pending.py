"""What `explain_pending` says. `test_real_scheduler.py` proves its counts on the real scheduler."""

import json

import pytest

from opskit.cachedebug import CacheDebugger, CachedNode, CachedPod, Dump, explain_pending
from opskit.errors import NotFound
from opskit.sandbox import manifests as m
from tests.support.objects import node, pod, recording, rows

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
GPUMEM, GPUCORES = "nvidia.com/gpumem", "nvidia.com/gpucores"


def asking(name, host="", limits=(), said="", labels=None, annotations=None, **spec):
    refused = [m.condition("PodScheduled", "False", "Unschedulable", said)] if said else []
    status = None if host else {"phase": "Pending", "conditions": refused}
    made = pod(name, host, labels, status, gpus=0, annotations=annotations)
    made["spec"]["containers"][0]["resources"] = {"limits": dict(limits)}
    made["spec"] |= spec
    return made


def waiting(limits=(), **options):
    return asking("p", "", {m.GPU: "1", **dict(limits)}, **options)


def gang(size, gpus="1", **options):
    return [asking(f"p{n}", "", {m.GPU: gpus}, labels={"job": "p"}, **options) for n in range(size)]


def offering(name, amounts=(), **options):
    made = node(name, **options)
    for field in ("capacity", "allocatable"):
        made["status"][field] = made["status"][field] | dict(amounts)
    return made


def explain(*items, cache=None):
    return explain_pending(recording(*items), "ml", "p", cache)


def verdict(*items, cache=None):
    (row,) = rows(explain(*items, cache=cache).nodes, "fits", "cause", "detail")
    return row


def test_pod_slots_count_every_pod_that_has_not_finished():
    ended = pod("ended", "a", gpus=0, status=m.exited(0))
    leaving = pod("leaving", "a", gpus=0, deletionTimestamp=m.at())
    items = [offering("a", {"pods": "2"}), waiting(), ended, leaving]
    assert verdict(*items)[:2] == (1, "fits")
    assert verdict(*items, asking("b", "a")) == (0, "pod slots", "All 2 of its pod slots are taken")


@pytest.mark.parametrize(
    ("spec", "detail"),
    [
        ({"limits": {"rdma/hca": "2"}}, "1 of rdma/hca is left, and a pod needs 2"),
        ({"limits": {"hugepages-1Gi": "1Gi"}}, "It offers no hugepages-1Gi"),
        ({"limits": {"amd.com/gpu": "1"}}, "It offers no amd.com/gpu"),
        ({"overhead": {"cpu": "192100m"}}, "192 of cpu is left, and a pod needs 192100m"),
        (
            {"resources": {"requests": {"memory": "3Ti"}}},
            "2048Gi of memory is left, and a pod needs 3072Gi",
        ),
        (
            {"initContainers": [{"resources": {"requests": {"ephemeral-storage": "1Gi"}}}]},
            "It offers no ephemeral-storage",
        ),
    ],
)
def test_a_resource_counts_wherever_the_pod_asks_for_it(spec, detail):
    host = offering("a", {"rdma/hca": "1"})
    assert verdict(host, waiting(**spec)) == (0, "other resources", detail)


def test_a_pod_that_asks_for_no_gpu_is_not_held_to_gpus():
    why = explain(node("a"), pod("b", "a"), offering("cpu", {m.GPU: "0"}), asking("p"))
    assert rows(why.nodes, "node", "fits") == [("a", 109), ("cpu", 110)]


def test_koordinators_shares_and_whole_cards_come_from_one_stock():
    share = "koordinator.sh/gpu"
    items = [offering("a", {m.GPU: "2", share: "200"}), asking("half", "a", {share: "50"})]
    assert verdict(*items, asking("p", limits={share: "50"}))[0] == 3
    assert verdict(*items, waiting())[0] == 1
    assert verdict(*items, pod("whole", "a", gpus=1), asking("p", limits={share: "60"}))[0] == 0


@pytest.mark.parametrize(("priority", "cause"), [(-1, "fits"), (0, "nominated pod")])
def test_room_is_kept_for_a_nominated_pod_of_no_lower_priority(priority, cause):
    other = asking("other", limits={m.GPU: "8"}, priority=priority)
    other["status"]["nominatedNodeName"] = "a"
    assert verdict(node("a"), other, waiting())[1] == cause


def test_a_pod_does_not_make_way_for_itself():
    nominated = waiting({m.GPU: "8"})
    nominated["status"]["nominatedNodeName"] = "a"
    why = explain(node("a"), nominated)
    assert (list(why.nodes["fits"]), "nominated for a" in why.summary) == ([1], True)


def near(key, **term):
    return {REQUIRED: [{"labelSelector": {"matchLabels": {"job": "p"}}, "topologyKey": key} | term]}


def test_a_gang_that_must_share_a_rack_has_the_room_of_the_best_one():
    nodes = [node(name, labels={"rack": name[0]}) for name in ("a1", "b1", "b2", "b3", "c1", "c2")]
    affinity = {"podAffinity": near("rack"), "podAntiAffinity": near(HOST)}
    why = explain(*nodes, *gang(4, affinity=affinity))
    assert set(why.nodes["fits"]) == {1}
    assert "room for 3 of these pods. Their affinity or spread lets no more" in why.summary


def test_namespaces_whose_labels_cannot_be_read_are_named():
    affinity = {"podAntiAffinity": near(HOST, namespaceSelector={"matchLabels": {"team": "a"}})}
    other = asking("other", "a", labels={"job": "p"})
    _, cause, detail = verdict(node("a"), other, waiting(affinity=affinity))
    assert (cause, detail) == ("fits", "Not weighed: the labels of the namespace ml.")


def sharing(*cards, name="a"):
    usual = {"count": 10, "devmem": 16000, "devcore": 100, "type": "NVIDIA-T4", "health": True}
    made = offering(name, {m.GPU: str(10 * len(cards))})
    register = [{"id": f"GPU-{n}"} | usual | card for n, card in enumerate(cards)]
    made["metadata"]["annotations"] = {"hami.io/node-nvidia-register": json.dumps(register)}
    return made


def holding(card, memory, cores=0):
    held = {"hami.io/vgpu-devices-allocated": f"GPU-{card},NVIDIA,{memory},{cores}:;"}
    return asking(f"on-{card}", "a", {m.GPU: "1", GPUMEM: str(memory)}, annotations=held)


@pytest.mark.parametrize(
    ("items", "limits", "fits", "detail"),
    [
        ([sharing({})], {GPUMEM: "5k"}, 3, ""),
        ([sharing({}, {})], {}, 2, ""),
        ([sharing({}, {}, {})], {m.GPU: "2", f"{GPUMEM}-percentage": "50"}, 3, ""),
        ([sharing({}), holding(0, 1, 30)], {GPUMEM: "1", GPUCORES: "30"}, 2, ""),
        ([sharing({"mode": "mig"})], {m.GPU: "2", GPUMEM: "8k"}, 1, ""),
        ([sharing({})], {m.GPU: "2", GPUMEM: "1k"}, 0, "It has 1 card, and a container needs 2"),
        (
            [sharing({}, {}), holding(0, 9000), holding(1, 9000)],
            {GPUMEM: "8k"},
            0,
            "7,000 MiB left of the 8,000 needed",
        ),
        (
            [sharing({}, {"health": False})],
            {m.GPU: "2"},
            0,
            "1 of 2 cards will do: one is unhealthy",
        ),
        ([sharing({"count": 1}), holding(0, 1)], {GPUMEM: "1"}, 0, "no slot left"),
        ([sharing({}), holding(0, 1, 100)], {GPUMEM: "1"}, 0, "0% of its cores left"),
        ([sharing({}), holding(0, 1)], {GPUMEM: "1", GPUCORES: "100"}, 0, "wants it alone"),
        ([sharing({}), holding(0, "x")], {GPUMEM: "1"}, 0, "of ml/on-0 cannot be read"),
        ([node("a")], {GPUMEM: "1"}, 0, "It has registered no cards"),
    ],
)
def test_hami_gives_out_each_card_by_itself(items, limits, fits, detail):
    found = verdict(*items, waiting(limits, schedulerName="hami-scheduler"))
    assert found[:2] == (fits, "fits" if fits else "vGPU")
    assert detail in found[2]


@pytest.mark.parametrize(
    ("key", "value", "fits"),
    [
        ("use-gputype", "a100, h100", 1),
        ("nouse-gputype", "A100", 2),
        ("use-gpuuuid", "GPU-0,GPU-2", 2),
        ("nouse-gpuuuid", "GPU-0,GPU-1,GPU-2", 0),
    ],
)
def test_a_pod_may_choose_among_the_cards(key, value, fits):
    host = sharing({}, {}, {"type": "NVIDIA-A100"})
    assert verdict(host, waiting(annotations={f"nvidia.com/{key}": value}))[0] == fits


def test_volcanos_cards_count_and_not_their_sum():
    host = offering(
        "a", {m.GPU: "0", "volcano.sh/vgpu-number": "20", "volcano.sh/vgpu-memory": "32k"}
    )
    register = "".join(f"GPU-{n},10,16000,NVIDIA-T4,true,hami-core:" for n in range(2))
    host["metadata"]["annotations"] = {"volcano.sh/node-vgpu-register": register}
    for memory, fits in (("10k", 2), ("20k", 0)):
        limits = {"volcano.sh/vgpu-number": "1", "volcano.sh/vgpu-memory": memory}
        assert verdict(host, asking("p", limits=limits))[0] == fits


def test_a_vgpu_pod_that_reached_a_scheduler_without_the_extender():
    why = explain(
        sharing({}),
        waiting({GPUMEM: "1k"}, said=f"0/1 nodes are available: 1 Insufficient {GPUMEM}."),
    )
    assert rows(why.nodes, "fits", "detail") == [(0, f"It offers no {GPUMEM}")]
    assert f"No node advertises {GPUMEM}." in why.summary


LICENCE = {"example.com/licence": "1"}
NO_CPU = "0/1 nodes are available: 1 Insufficient cpu."


@pytest.mark.parametrize(
    ("items", "is_left"),
    [
        ([waiting(LICENCE)], False),
        ([waiting(LICENCE, schedulerName="other")], True),
        ([waiting(LICENCE), asking("runs", "a", LICENCE)], True),
        ([waiting(LICENCE, said=NO_CPU)], True),
        ([waiting(LICENCE, said="0/1 nodes are available: 1 node(s) were unschedulable.")], False),
        (
            [waiting(LICENCE, schedulerName="other", said=NO_CPU.replace("cpu", *LICENCE))],
            False,
        ),
    ],
)
def test_a_resource_that_no_node_advertises_is_an_extenders_only_if_something_shows_it(
    items, is_left
):
    fits, _, detail = verdict(node("a"), *items)
    words = "Not weighed: example.com/licence" if is_left else "It offers no example.com/licence"
    assert (bool(fits), words in detail) == (is_left, True)


@pytest.mark.parametrize(
    "reason",
    [
        "1 node(s) had volume node affinity conflict",
        "1 node(s) exceed max volume count",
        "pod has unbound immediate PersistentVolumeClaims",
        "1 cannot allocate all claims",
        "1 Insufficient GPU Memory in one device",
        "1 node(s) didn't match pod topology spread constraints",
    ],
)
def test_a_reason_that_opskit_cannot_check_stands(reason):
    said = f"0/2 nodes are available: {reason}, 1 Insufficient {m.GPU}. preemption: 0/2 nodes."
    why = explain(node("a"), node("b"), pod("busy", "b"), waiting(said=said))
    assert rows(why.nodes, "fits", "cause") == [(0, "scheduler"), (0, "full")]
    assert why.nodes["detail"][0].endswith(f"the scheduler says: {reason}")
    assert "room for 0" in why.summary
    assert "preemption" not in why.summary


def test_a_queue_holds_back_a_gang_that_fits_and_a_gang_that_does_not_is_told_so():
    said = "queue resource quota insufficient. See the queue."
    assert verdict(node("a"), *gang(2, "4", said=said))[:2] == (0, "scheduler")
    why = explain(node("a"), *gang(3, "4", said=said))
    assert rows(why.nodes, "fits", "cause") == [(2, "fits")]
    assert "Not all of the gang fits" in why.nodes["detail"][0]
    assert why.summary.endswith(said)


@pytest.mark.parametrize(
    ("reasons", "why_not"),
    [
        (f": 2 Insufficient {m.GPU}", f"Insufficient {m.GPU}. Either that has changed since, or"),
        (": 2 node(s) had taint {a: b}, that the pod didn't tolerate", "has changed since"),
        (": 1 Too many pods, 1 node(s) had no available disk", "1 node(s) had no available disk"),
        ("", "with no reason"),
    ],
)
def test_it_never_says_fits_against_the_scheduler_without_saying_why(reasons, why_not):
    why = explain(node("a"), node("b"), waiting(said=f"0/2 nodes are available{reasons}."))
    assert rows(why.nodes, "fits", "cause") == [(8, "fits")] * 2
    assert all(why_not in text for text in (why.summary, *why.nodes["detail"]))


@pytest.mark.parametrize(
    ("requested", "pods", "cause", "detail"),
    [
        ({"cpu": 191500}, 1, "stale cache", "has 500m of cpu free"),
        ({}, 110, "stale cache", "has 0 pod slots free"),
        ({}, 1, "fits", "Its cache shows the room too"),
    ],
)
def test_a_dump_settles_the_dispute_for_any_resource(requested, pods, cause, detail):
    ghosts = [CachedPod("ghost", "ml", str(n)) for n in range(pods)]
    cached = CachedNode("a", False, requested, {m.GPU: 8, "cpu": 192000, "pods": 110}, ghosts)
    found = verdict(node("a"), waiting({"cpu": "1"}, said=NO_CPU), cache=Dump({"a": cached}))
    assert (found[1], detail in found[2]) == (cause, True)


@pytest.mark.parametrize(("slots", "status"), [("2", "confirmed"), ("1", "transient")])
def test_a_ghost_is_blamed_only_for_a_pod_that_would_fit_without_it(slots, status):
    said = f"0/1 nodes are available: 1 Insufficient {m.GPU}."
    cluster = recording(offering("a", {"pods": slots}), asking("agent", "a"), waiting(said=said))
    cached = {each.name: CachedPod(each.name, "ml", each.uid) for each in cluster.pods()}
    held = [cached["agent"], CachedPod("ghost", "ml", "gone")]
    dump = Dump({"a": CachedNode("a", False, {m.GPU: 8}, {m.GPU: 8}, held)}, [cached["p"]])
    assert rows(CacheDebugger(cluster, dump).differences(), "status", "name") == [
        (status, "ml/ghost")
    ]


def test_a_pod_that_no_scheduler_has_refused():
    assert "see whether volcano is running" in repr(
        explain(node("a"), waiting(schedulerName="volcano"))
    )
    gated = waiting(schedulingGates=[{"name": "kueue"}], resourceClaims=[{"name": "imex"}])
    assert repr(explain(node("a"), gated)).endswith(
        "Not weighed: its DRA claims. It is gated by kueue, so no scheduler is trying."
    )


def test_a_node_too_small_for_the_pod_is_not_called_fragmented():
    detail = "It offers 8 of nvidia.com/gpu in all, and a pod needs 16"
    for others in ([], [pod("b", "a")]):
        assert verdict(node("a"), *others, waiting({m.GPU: "16"})) == (0, "too few GPUs", detail)
    assert verdict(node("a"), pod("b", "a", gpus=1), waiting({m.GPU: "8"}))[1] == "fragmentation"


def test_the_summary_gives_the_facts_for_the_node_that_came_closest():
    nodes = [
        node("a", taints=[{"key": "k", "effect": "NoSchedule"}]),
        offering("b", {"hugepages-2Mi": "1Gi"}),
    ]
    summary = explain(*nodes, waiting({"hugepages-2Mi": "5Gi"})).summary
    assert "On b: 1Gi of hugepages-2Mi is left, and a pod needs 5Gi." in summary
    assert (
        "On a: It lacks the label x=y." in explain(*nodes, waiting(nodeSelector={"x": "y"})).summary
    )
    assert "On " not in explain(*nodes, waiting()).summary


def test_for_a_pod_with_no_gpu_the_summary_counts_nodes():
    summary = explain(
        node("a"), offering("b", {m.GPU: "0"}), asking("p", limits={"cpu": "500"})
    ).summary
    assert "Nodes out of reach: 2 by other resources." in summary
    assert "free" not in summary


def test_a_pod_that_is_pending_on_its_node_is_told_apart():
    pulling = {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    stuck = pod("p", "a", status={"phase": "Pending", "containerStatuses": [pulling]})
    with pytest.raises(NotFound, match=r"to a, and has not started there \(ImagePullBackOff\)"):
        explain(node("a"), stuck)
    with pytest.raises(NotFound, match=r"p has been scheduled to a\.$"):
        explain(node("a"), pod("p", "a"))


def test_another_makers_devices_are_neither_fragments_nor_the_closest_fit():
    tpu = offering("t", {m.GPU: "0", "google.com/tpu": "4"})
    why = explain(node("a"), tpu, waiting({m.GPU: "16"}))
    assert list(why.nodes["cause"]) == ["too few GPUs", "other resources"]
    assert "On a: It offers 8 of" in why.summary
