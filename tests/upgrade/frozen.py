"""Actions that the first release left half done, kept as the objects that were in the cluster.

`python -m tests.upgrade.frozen` wrote the fixture. It is frozen: add cases, and change none.
"""

import json
import re
import secrets
import tempfile
from pathlib import Path

from opskit.sandbox.admin import key_of
from opskit.testing import Sandbox
from tests.support.bed import LOCKS, ROOT, Bed
from tests.upgrade.first_release import check_out, run_in

FIXTURE = ROOT / "tests" / "fixtures" / "half-done-1.json"
SWITCH = "nvidia.com/gpu.deploy.device-plugin"
_KINDS = ("Node", "NodeClaim", "Pod", "ConfigMap", "Lease")
_OWN_METADATA = ("name", "namespace", "uid", "labels", "annotations", "ownerReferences")


def thaw(bed, case):
    """Returns the ids and the nodes' names. The server gives new UIDs, so those are replaced."""
    # Other tests have used these names, and the provider's log remembers them.
    frozen = json.loads(
        re.sub(r"node-(?=\d)", f"old-{secrets.token_hex(2)}-", FIXTURE.read_text())
    )[case]
    uids = {}
    for kept in frozen["objects"]:
        text = json.dumps(kept)
        for old, new in uids.items():
            text = text.replace(old, new)
        manifest = json.loads(text.replace(frozen["namespace"], bed.namespace))
        old = manifest["metadata"].pop("uid")
        if manifest["kind"] == "NodeClaim":
            manifest["metadata"].pop("ownerReferences", None)
        uids[old] = bed.admin.create(manifest)["metadata"]["uid"]
    return frozen["id"], [key_of(each) for each in frozen["objects"] if each["kind"] == "Node"]


def _objects(bed):
    spaces = {"Pod": bed.namespace, "ConfigMap": LOCKS, "Lease": LOCKS}
    for kind in _KINDS:
        for each in bed.admin.items(kind, spaces.get(kind, "")):
            meta = {key: each["metadata"][key] for key in _OWN_METADATA if key in each["metadata"]}
            if meta["name"] != "kube-root-ca.crt":
                yield each | {"kind": kind, "metadata": meta}


def _with_an_unmanaged_pod(bed):
    node = bed.claimed_node()
    bed.pod(node, 8, owned=False)
    return node


def _orders(bed):
    """With the number of writes after which it dies."""
    return {
        "reboot, draining": lambda: (
            ["reboot", _with_an_unmanaged_pod(bed), {"overrides": "unmanaged-pods"}, 11]
        ),
        "reboot, intended": lambda: ["reboot", bed.node(), {}, 11],
        "reboot, signalled": lambda: ["reboot", bed.node(), {}, 12],
        "gpu-reset, services off": lambda: (
            ["gpu-reset", bed.node({SWITCH: "true"}), {"gpus": "all"}, 12]
        ),
        "rollout, in its second node": lambda: ["reboot", [bed.node() for _ in "abc"], {}, 29],
    }


def _freeze(folder):
    release = check_out(Path(tempfile.mkdtemp(dir=folder)))
    with Sandbox(folder / "sandbox", fleet=False, janitor=True, reboot_seconds=0.3) as sandbox:
        bed = Bed(sandbox, folder)
        for case, order in _orders(bed).items():
            [answer] = run_in(release, bed, [order()], lease=0.5, guards={"fleet_budget": 1})
            objects = list(_objects(bed))
            yield case, {"id": answer["id"], "namespace": bed.namespace, "objects": objects}
            bed.clear()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        FIXTURE.write_text(json.dumps(dict(_freeze(Path(name))), indent=1) + "\n")
