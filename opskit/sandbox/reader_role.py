"""A user who has the role `opskit-reader` and no other right."""

import json
from pathlib import Path

import yaml

from opskit.model.decoding import Json
from opskit.sandbox.admin import Admin
from opskit.sandbox.control_plane import READER
from opskit.sandbox.process import until

ROLES = Path(__file__).with_name("reader_role.yaml")


def grant(admin: Admin) -> None:
    for role in yaml.safe_load_all(ROLES.read_bytes()):
        # Under another name, so that `deploy/` can still be applied to the sandbox.
        role["metadata"]["name"] = READER
        admin.create(role)
        admin.create(_binding(role))


def wait_until_granted(admin: Admin) -> None:
    """The server learns of a new role from a watch, and so a moment late."""
    for role in yaml.safe_load_all(ROLES.read_bytes()):
        _wait_for(admin, role)


def _binding(role: Json) -> Json:
    return {
        "apiVersion": role["apiVersion"],
        "kind": f"{role['kind']}Binding",
        "metadata": role["metadata"],
        "roleRef": {"kind": role["kind"], "name": READER},
        "subjects": [{"kind": "User", "name": READER}],
    }


def _wait_for(admin: Admin, role: Json) -> None:
    rule = role["rules"][0]
    asked = {
        "verb": rule["verbs"][0],
        "group": rule["apiGroups"][0],
        "resource": rule["resources"][0],
        "namespace": role["metadata"].get("namespace", ""),
    }
    review = {"spec": {"user": READER, "resourceAttributes": asked}}

    def is_allowed() -> bool:
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        answer = json.loads(admin.transport.request("POST", path, None, review))
        return bool(answer["status"]["allowed"])

    until(is_allowed, "the reader's role")
