"""A burn-in's Job under the real Job controller and real admission, and its templates' scripts."""

import subprocess
from pathlib import Path

import pytest
import yaml

import opskit
from opskit.remediation import steps
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.burn_ins import HABIT
from tests.support.bed import LOCKS


def its_pod(bed):
    (pod,) = until(lambda: bed.admin.items("Pod", LOCKS), "the burn-in's pod")
    return f"{LOCKS}/{pod['metadata']['name']}", pod


def test_it_takes_every_gpu_and_its_log_is_kept_without_secrets(bed):
    node = bed.node()
    with bed.without("BurnIns"):
        running = opskit.plan(bed.connect(), "burn-in", node, reason="x").start()
        key, pod = its_pod(bed)
        log = "".join(f"line {n}\n" for n in range(5000)) + "HF_TOKEN=hunter2hunter2\nGPU 3: Fail\n"
        bed.admin.patch("Pod", key, {"metadata": {"annotations": {m.LOG: log}}})
        bed.admin.set_status("Pod", key, m.exited(1, container="burn-in"))
        ended = running.wait()
    (container,) = pod["spec"]["containers"]
    assert (pod["spec"]["nodeName"], container["resources"]["limits"]) == (node, {m.GPU: "8"})
    assert ended.details.burn_in.log.endswith("line 4999\nHF_TOKEN=[redacted]\nGPU 3: Fail")
    assert (ended.state, bed.cordoned(node), len(ended.details.burn_in.log) < 6001) == (
        "failed",
        True,
        True,
    )
    assert bed.admin.get("Job", f"{LOCKS}/{ended.id}-burn-in")


@pytest.mark.parametrize(
    "status",
    [
        {"phase": "Failed", "reason": "UnexpectedAdmissionError"},
        m.exited(137, "OOMKilled", container="burn-in"),
        m.exited(128, "StartError", container="burn-in"),
    ],
)
def test_a_pod_that_never_ran_its_test_convicts_nobody(bed, status):
    node = bed.node()
    with bed.without("BurnIns"):
        running = opskit.plan(bed.connect(), "burn-in", node, reason="x").start()
        bed.admin.set_status("Pod", its_pod(bed)[0], status)
        assert (running.wait().details.burn_in.result, bed.cordoned(node)) == (
            "could not run",
            True,
        )


def test_a_timeout_keeps_the_cordon_and_leaves_nothing_running(bed):
    node = bed.node(annotations={HABIT: "hang"})
    cluster = bed.connect(sections={"burn_in": {"dcgm": {"image": m.IMAGE, "timeout": 1}}})
    ended = opskit.plan(cluster, "burn-in", node, reason="x").start().wait()
    assert (ended.state, bed.cordoned(node), bed.admin.items("Pod", LOCKS)) == ("failed", True, [])


def test_a_sites_template_keeps_its_own_devices_and_gets_the_settings(bed, tmp_path):
    container = {"name": "ours", "image": "site", "resources": {"limits": {"amd.com/gpu": "4"}}}
    (tmp_path / "job.yaml").write_text(
        yaml.dump({"spec": {"template": {"spec": {"containers": [container]}}}})
    )
    test = {"template": str(tmp_path / "job.yaml"), "env": {"LEVEL": 2}}
    cluster = bed.connect(sections={"burn_in": {"ours": test}})
    assert (
        "It passed the ours burn-in"
        in opskit.plan(cluster, "burn-in", bed.node(), reason="x").run().message
    )
    (ran,) = its_pod(bed)[1]["spec"]["containers"]
    assert (ran["resources"]["limits"], {"name": "LEVEL", "value": "2"} in ran["env"]) == (
        {"amd.com/gpu": "4"},
        True,
    )


def test_a_pod_that_admission_would_refuse_is_found_in_the_plan(bed):
    locks, level = bed.new_namespace(), {"pod-security.kubernetes.io/enforce": "baseline"}
    bed.admin.patch("Namespace", locks, {"metadata": {"labels": level}})
    cluster, node = bed.connect(context={"lock_namespace": locks}), bed.node()
    (blocker,) = until(lambda: opskit.plan(cluster, "burn-in", node).blockers)
    assert "The burn-in pod would be refused" in blocker.message


def script_of(name):
    job = yaml.safe_load(Path(steps.__file__).with_name(f"burn_in_{name}.yaml").read_text())
    return job["spec"]["template"]["spec"]["containers"][0]["command"]


@pytest.mark.parametrize(
    ("engine", "diag", "code"), [(0, 0, 0), (0, 226, 1), (0, 205, 1), (0, 255, 125), (1, 0, 125)]
)
def test_the_dcgm_template_tells_a_failed_test_from_a_broken_tool(tmp_path, engine, diag, code):
    for name, exits in (("nv-hostengine", engine), ("dcgmi", diag)):
        (tmp_path / name).write_text(f"#!/bin/sh\nexit {exits}\n")
        (tmp_path / name).chmod(0o755)
    assert subprocess.run(script_of("dcgm"), env={"PATH": str(tmp_path)}).returncode == code


def test_the_nccl_template_is_python_and_says_so_when_it_has_no_pytorch(tmp_path):
    command = script_of("nccl")
    compile(command[-1].partition("<<'END'\n")[2].partition("\nEND\n")[0], "nccl", "exec")
    assert (
        subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True).returncode == 125
    )
