"""The in-memory API and the real server pass the same tests, through opskit's own client."""

import dataclasses
from types import SimpleNamespace

import pytest

from opskit.errors import ApiError, Conflict, NotFound
from opskit.kube.api import Api
from opskit.model.kinds import BATCH_JOBS, CONFIG_MAPS, LEASES, NODES, PODS, REBOOT_NODES
from opskit.remediation.steps.cordon_marks import tool_of
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.simulation.world import World


@pytest.fixture(params=["memory", pytest.param("real", marks=pytest.mark.cluster)])
def server(request):
    if request.param == "real":
        bed = request.getfixturevalue("bed")
        api = Api(bed.admin.transport, writable=True)
        with bed.without("Kubelets"), bed.without("Janitor"):
            yield _handles(api, bed.admin, bed.namespace, bed.node(), until)
        return
    with World() as world:

        def after_a_pass(holds):
            for _ in range(3):
                world.manager()
            assert holds()

        yield _handles(world.api, world.admin, "work", world.add_node("n1"), after_a_pass)


def _handles(api, admin, namespace, node, eventually):
    def config_map(name="a", labels=None, **metadata):
        metadata = {"name": name, "namespace": namespace, "labels": labels or {}, **metadata}
        return api.create(CONFIG_MAPS, {"metadata": metadata, "data": {"x": "1", "y": "2"}})

    def pod(name="p", on=node, status=None, **meta):
        manifest = m.pod(f"{namespace}/{name}", on, annotations={m.SCRIPTED: "true"}, **meta)
        admin.create(manifest | {"status": status or m.running()})
        return api.get(PODS, name, namespace)

    def again(kind, seen):
        return api.get(kind, seen.name, seen.namespace)

    return SimpleNamespace(**locals())


def test_a_name_is_created_once_and_gets_a_new_uid_each_time(server):
    first = server.config_map()
    assert first.metadata.creation_timestamp
    with pytest.raises(Conflict):
        server.config_map()
    server.api.delete(CONFIG_MAPS, first)
    assert server.again(CONFIG_MAPS, first) is None
    assert server.config_map().uid != first.uid


def test_a_generated_name_keeps_its_prefix(server):
    names = {server.config_map("", generateName="g-").name for _ in range(2)}
    assert len(names) == 2
    assert all(name.startswith("g-") for name in names)


def test_nothing_is_created_in_a_missing_namespace(server):
    with pytest.raises(NotFound):
        server.config_map(namespace="nowhere")


def test_a_dry_run_stores_nothing(server):
    server.api.dry_run(CONFIG_MAPS, {"metadata": {"name": "a", "namespace": server.namespace}})
    assert server.api.get(CONFIG_MAPS, "a", server.namespace) is None


def test_a_patch_merges_and_is_of_the_version_that_was_seen(server):
    seen = server.config_map()
    changed = server.api.patch(CONFIG_MAPS, seen, {"data": {"x": None, "z": "3"}})
    assert changed.data == {"y": "2", "z": "3"}
    with pytest.raises(Conflict):
        server.api.patch(CONFIG_MAPS, seen, {"data": {"z": "4"}})
    assert server.again(CONFIG_MAPS, seen) == changed


def test_a_patch_that_changes_nothing_keeps_the_version(server):
    seen = server.config_map()
    assert server.api.patch(CONFIG_MAPS, seen, {"data": {"x": "1"}}) == seen


def test_no_write_reaches_a_namesake(server):
    seen = server.config_map()
    server.api.delete(CONFIG_MAPS, seen)
    with pytest.raises(NotFound):
        server.api.patch(CONFIG_MAPS, seen, {"data": {"x": "2"}})
    namesake = server.config_map()
    for guarded in (True, False):
        with pytest.raises(ApiError):
            server.api.patch(CONFIG_MAPS, seen, {"data": {"x": "2"}}, guarded=guarded)
        with pytest.raises(Conflict):
            server.api.delete(CONFIG_MAPS, seen, guarded=guarded)
    assert server.again(CONFIG_MAPS, seen) == namesake


def test_a_guarded_deletion_is_of_the_version_that_was_seen(server):
    seen = server.config_map()
    server.api.patch(CONFIG_MAPS, seen, {"data": {"x": "2"}})
    with pytest.raises(Conflict):
        server.api.delete(CONFIG_MAPS, seen, guarded=True)
    server.api.delete(CONFIG_MAPS, seen)
    assert server.again(CONFIG_MAPS, seen) is None


def test_a_finalizer_holds_a_deletion(server):
    seen = server.config_map(finalizers=["example.com/hold"])
    server.api.delete(CONFIG_MAPS, seen)
    held = server.again(CONFIG_MAPS, seen)
    assert held.terminating
    server.api.patch(CONFIG_MAPS, held, {"metadata": {"finalizers": None}})
    assert server.again(CONFIG_MAPS, seen) is None


@pytest.mark.parametrize(
    ("selector", "names"), [("k", "ab"), ("k=open", "a"), ("k,uid=1", "b"), ("other", "")]
)
def test_label_selectors(server, selector, names):
    server.config_map("a", {"k": "open"})
    server.config_map("b", {"k": "finished", "uid": "1"})
    server.config_map("c")
    found = server.api.all(dataclasses.replace(CONFIG_MAPS, label=selector), server.namespace)
    assert [each.name for each in found] == list(names)


def test_pods_are_selected_by_node_and_can_be_bound(server):
    server.pod("here")
    spec = {"schedulerName": "nobody"}
    server.admin.create(m.pod(f"{server.namespace}/loose", spec=spec))
    assert [pod.name for pod in server.api.pods_on(server.node)] == ["here"]
    server.admin.bind(f"{server.namespace}/loose", server.node)
    assert [pod.name for pod in server.api.pods_on(server.node)] == ["here", "loose"]


def test_a_status_is_written_only_through_its_subresource(server):
    body = {"metadata": {"name": "r"}, "spec": {"nodeName": server.node}}
    started = {"status": {"startTime": m.at()}}
    made = server.api.create(REBOOT_NODES, body | started)
    assert server.api.patch(REBOOT_NODES, made, started).status.start_time is None
    assert server.api.patch(REBOOT_NODES, made, started, "status").status.start_time


def test_the_janitors_webhook_refuses_a_second_request_even_in_a_dry_run(server):
    spec = {"spec": {"nodeName": server.node}}
    server.api.create(REBOOT_NODES, {"metadata": {"name": "first"}} | spec)
    with pytest.raises(ApiError, match="denied the request"):
        server.api.dry_run(REBOOT_NODES, {"metadata": {"name": "second"}} | spec)


def test_a_node_says_which_tool_cordoned_it(server):
    def cordon(value):
        return {"spec": {"unschedulable": value}}

    ours = server.api.patch(NODES, server.api.get(NODES, server.node), cordon(True), guarded=False)
    assert tool_of(ours) == "opskit"
    path, by = server.api.path(NODES, None, server.node), {"fieldManager": "kubectl"}
    for value in (None, True):
        server.api.transport.request(
            "PATCH", path, by, cordon(value), content_type="application/merge-patch+json"
        )
    assert tool_of(server.again(NODES, ours)) == "kubectl"


def test_an_evicted_pod_stays_until_its_kubelet_confirms(server):
    running, ended = server.pod("running"), server.pod("ended", status=m.exited(1))
    for pod in (running, running, ended):
        server.api.evict(pod)
    assert server.again(PODS, running).terminating
    assert server.again(PODS, ended) is None
    with pytest.raises(NotFound):
        server.api.evict(ended)


def test_an_eviction_spares_a_namesake(server):
    seen = server.pod()
    server.admin.delete("Pod", seen.key)
    server.pod()
    with pytest.raises(Conflict):
        server.api.evict(seen)
    assert not server.again(PODS, seen).terminating


def test_a_disruption_budget_is_spent_and_then_refuses(server):
    first, second = (server.pod(name, labels={"app": "web"}) for name in "ab")
    key = f"{server.namespace}/pdb"
    server.admin.create(m.budget(key, "web", minAvailable=1))

    def allowed():
        status = server.admin.get("PodDisruptionBudget", key).get("status", {})
        return status.get("disruptionsAllowed")

    server.eventually(allowed)
    server.api.evict(first)
    with pytest.raises(ApiError) as refusal:
        server.api.evict(second)
    assert (refusal.value.status, "DisruptionBudget" in refusal.value.causes) == (429, True)


def test_a_lease_goes_with_its_owner(server):
    owner = server.config_map()
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name, "uid": owner.uid}
    metadata = {"name": "l", "namespace": server.namespace, "ownerReferences": [reference]}
    lease = server.api.create(LEASES, {"metadata": metadata})
    server.api.delete(CONFIG_MAPS, owner)
    server.eventually(lambda: server.again(LEASES, lease) is None)


def test_a_job_gets_one_pod_and_ends_with_it(server):
    spec = m.pod_spec(nodeName=server.node, restartPolicy="Never")
    metadata = m.metadata(f"{server.namespace}/j")
    job = server.api.create(
        BATCH_JOBS, {"metadata": metadata, "spec": {"template": {"spec": spec}}}
    )
    server.eventually(lambda: server.api.pods_on(server.node))
    [pod] = server.api.pods_on(server.node)
    server.admin.set_status("Pod", pod.key, m.exited(0))

    def is_complete():
        return any(c.type == "Complete" for c in server.again(BATCH_JOBS, job).status.conditions)

    server.eventually(is_complete)


def test_each_reply_tells_the_time(server):
    made = server.config_map().metadata.creation_timestamp
    reply = server.api.transport.open("GET", "/api/v1/nodes", None, None, {}, 30)
    reply.read()
    assert str(made.year) in reply.headers["Date"]
