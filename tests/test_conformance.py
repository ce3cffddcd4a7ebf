"""What opskit writes, against upstream's own CRDs on the real API server, validated strictly."""

import itertools

import pytest
import yaml
from msgspec.structs import replace

import opskit
from opskit import nodeclaims as nc
from opskit import reservations
from opskit.errors import ApiError, Conflict, NotFound, NotInstalled
from opskit.model import kinds
from opskit.model.claims import NODE_POOL, ClaimCondition
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.testing import Sandbox
from tests.support.bed import Bed
from tests.support.objects import at

UUID = "GPU-455d8f70-2051-db6c-0430-ffc457bff834"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("upstream"), fleet=False) as sandbox:
        sandbox._loop.controllers[:] = sandbox._loop.controllers[:2]  # Only machines and kubelets.
        yield sandbox


@pytest.fixture
def install(own, tmp_path, request):
    def with_only(folder=""):
        admin = own._admin
        for each in admin.items("CustomResourceDefinition"):
            admin.delete("CustomResourceDefinition", each["metadata"]["name"])
        until(lambda: not admin.items("CustomResourceDefinition"))
        if folder:
            files = (request.getfixturevalue("data") / "crds" / folder).glob("*.yaml")
            admin.define(d for file in files for d in yaml.safe_load_all(file.read_text()) if d)
        return Bed(own, tmp_path)

    return with_only


def test_without_the_crds_the_answer_is_not_installed(install, tmp_path):
    bed = install()
    node, cluster = bed.node(), bed.connect(watch=21)
    until(lambda: not bed.connect()._api.serves(kinds.RESERVATIONS))
    opskit.snapshot(cluster, tmp_path / "s.gz")
    asks = (nc.audit, nc.list_claims, reservations.holds, reservations.migration_jobs)
    for source, ask in itertools.product((cluster, opskit.load(tmp_path / "s.gz")), asks):
        with pytest.raises(NotInstalled, match="is not installed"):
            ask(source)
    assert "Koordinator is not installed" in repr(opskit.plan(cluster, "migrate", node))


def requested(cluster, kind, node, step, **options):
    """No controller runs here, so the action is cancelled once its object has been accepted."""
    running = opskit.plan(cluster, kind, node, reason="x", **options).start()
    until(lambda: running.done or running.record.step(step).note)
    assert not running.done, running
    running.cancel()
    assert running.wait().state == "cancelled"
    return running.record


def test_janitor_requests(install):
    bed = install("nvsentinel")
    cluster = bed.connect(context={"route": "auto"})
    for kind, gpus in (
        ("reboot", None),
        ("terminate", None),
        ("gpu-reset", "all"),
        ("gpu-reset", [UUID, "0000:53:00"]),
    ):
        assert (
            requested(cluster, kind, bed.node(), "janitor", gpus=gpus)
            .step("signal")
            .note.startswith("Accepted")
        )
    misspelt = {"metadata": {"name": "x"}, "spec": {"nodeName": "n", "force": False, "forc": True}}
    with pytest.raises(ApiError, match="unknown field"):
        cluster._api.create(kinds.REBOOT_NODES, misspelt)


def test_reservations_and_migration_jobs(install):
    bed = install("koordinator")
    node, cluster = bed.node(), bed.connect()
    key = bed.pod(node, 8, spec={"schedulerName": "koord-scheduler"}, labels={"a": "b"})
    assert requested(cluster, "migrate", node, "reserve").moving
    options = {"route": "koordinator", "overrides": "likely-failure"}
    handed_over = requested(cluster, "migrate", node, "move", **options).step("hand-over")
    assert handed_over.note == "1 PodMigrationJob"
    job = {"metadata": {"uid": "job-uid"}, "spec": {"ttl": "5m"}}
    job["spec"]["reservationOptions"] = reservations.reservation_options(
        job, bed.admin.get("Pod", key)
    )
    assert reservations.Koordinator(cluster).create(job).gpus == 8


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        ("karpenter-v1", "NodeClaim"),
        ("karpenter-v1beta1", "NodeClaim"),
        ("karpenter-v1beta1", "Machine"),
    ],
)
def test_claim_writes(install, folder, kind):
    bed, machine = install(folder), kind == "Machine"
    node = bed.node({NODE_POOL: "p"})
    reference = {"name": "n", "kind": "K", **({"group": "g"} if folder == "karpenter-v1" else {})}
    spec = {"requirements": [], "machineTemplateRef" if machine else "nodeClassRef": reference}
    meta = m.metadata("c", labels={"old": "1"}, annotations={"example.com/token": "kept"})
    bed.admin.create(
        {
            "kind": kind,
            "metadata": meta,
            "spec": spec,
            "status": {"providerID": f"sandbox:///{node}"},
        }
    )
    cluster = bed.connect(watch=22 + len(folder) + machine)
    (stored,) = nc.list_claims(cluster)
    relabelled = replace(stored, metadata=replace(stored.metadata, labels={"new": "2"}))
    assert nc.patch(cluster, stored, relabelled).labels == {"new": "2"}

    def having(claim, *names):
        conditions = tuple(ClaimCondition(name, "True", name, "", at(0)) for name in names)
        return replace(claim, status=replace(claim.status, conditions=conditions))

    patched = nc.patch_status(cluster, stored, having(stored, "Launched"))
    with pytest.raises(Conflict):
        nc.update_status(cluster, having(stored, "Registered"))
    assert nc.update_status(cluster, having(patched, "Launched", "Registered")).condition(
        "Registered"
    )
    raw = bed.admin.get(kind, "c")
    assert [c["type"] for c in raw["status"]["conditions"]] == [
        f"{'Machine' * machine}{n}" for n in ("Launched", "Registered")
    ]
    assert raw["metadata"]["annotations"] == meta["annotations"]
    running = opskit.plan(cluster, "terminate", node, reason="x").start()
    until(lambda: running.done or not bed.admin.get(kind, "c"))
    bed.admin.delete("Node", node)
    assert running.result().signal.request_id == f"{kind}/c"
    with pytest.raises(NotFound):
        nc.delete(cluster, stored)
