"""DeviceTaintRules, on a real API server that has the feature turned on."""

import pytest

import opskit
from opskit.cli.doctor import examine
from opskit.model.kinds import DEVICE_TAINT_RULES, RESOURCE_SLICES
from opskit.sandbox import manifests as m
from opskit.sandbox.control_plane import ControlPlane
from opskit.sandbox.process import until
from opskit.testing import Sandbox
from tests.support.bed import Bed
from tests.support.objects import published, rows


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    run = ControlPlane._run
    gates = {"feature-gates": "DRADeviceTaints=true", "runtime-config": "api/all=true"}

    def with_gates(plane, program, flags, *rest):
        run(plane, program, flags | (gates if program == "kube-apiserver" else {}), *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ControlPlane, "_run", with_gates)
        with Sandbox(tmp_path_factory.mktemp("taints"), fleet=False) as sandbox:
            yield sandbox


def test_a_reboot_is_not_verified_while_a_rule_calls_a_gpu_faulty(own, tmp_path):
    bed = Bed(own, tmp_path)
    host, cluster = bed.node(gpus=0), bed.connect(fault_clear=600)
    cluster._api.create(RESOURCE_SLICES, published(host))
    for name in ("unhealthy", "maintenance"):
        taint = {"key": f"example.com/{name}", "effect": "NoSchedule"}
        spec = {"deviceSelector": {"pool": host}, "taint": taint}
        cluster._api.create(DEVICE_TAINT_RULES, {"metadata": m.metadata(name), "spec": spec})
    running = opskit.plan(cluster, "reboot", host, reason="x").start()
    until(lambda: running.done or "Rule unhealthy" in running.record.step("soak").note)
    assert not running.done
    rules = {rule.name: rule for rule in cluster._api.all(DEVICE_TAINT_RULES)}
    cluster._api.delete(DEVICE_TAINT_RULES, rules["unhealthy"])
    assert running.wait().state == "succeeded"
    cluster._api.delete(DEVICE_TAINT_RULES, rules["maintenance"])


def test_a_rule_fails_its_node_and_an_older_role_hears_of_it_only_from_doctor(own, tmp_path):
    bed = Bed(own, tmp_path)
    host, admin = bed.node(), bed.connect()
    taint = {"key": "example.com/unhealthy", "effect": "NoSchedule"}
    spec = {"deviceSelector": {"pool": host, "device": "gpu-1"}, "taint": taint}
    admin._api.create(RESOURCE_SLICES, published(host))
    admin._api.create(DEVICE_TAINT_RULES, {"metadata": m.metadata("r"), "spec": spec})

    def seen_by(cluster, name):
        found, doctor = opskit.scan(cluster), examine(lambda: cluster, None)
        opskit.snapshot(cluster, tmp_path / name)
        saved = opskit.scan(opskit.load(tmp_path / name))
        assert rows(saved, "node", "outcome") == rows(found, "node", "outcome")
        assert "taint" not in f"{found.attrs} {saved.attrs}".lower()
        return rows(found, "node", "outcome"), "DeviceTaintRules" in set(doctor["check"])

    assert seen_by(bed.connect(bed.user("reader")), "new.gz") == ([(host, "failed")], False)
    bed.admin.delete("ClusterRole", "opskit-reader")
    assert seen_by(bed.connect(bed.user("reader", released=True)), "old.gz") == ([], True)
