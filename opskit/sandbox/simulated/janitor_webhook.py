"""The janitor's validating webhook, which the real API server calls and which fails closed."""

import base64
import json
from http.server import ThreadingHTTPServer
from pathlib import Path

from opskit.kube.api import Api
from opskit.model.decoding import Json
from opskit.model.kinds import JANITOR_REQUESTS, NODES
from opskit.sandbox.simulated.https import QuietHandler, serve
from opskit.sandbox.simulated.janitor import Habit, habit_of

NAME = "sandbox-janitor"


def refusal(api: Api, request: Json) -> str:
    """Why a request may not be created. Admission comes before the check of its name."""
    kind = next(each for each in JANITOR_REQUESTS if each.name == request["kind"])
    name = request["spec"]["nodeName"]
    for other in api.all(kind):
        if other.spec.node_name == name and not other.status.completion_time:
            return f"node '{name}' already has an active {kind.name} ({other.name})"
    node = api.get(NODES, name)
    if node is None:
        return f"node '{name}' does not exist"
    return f"node '{name}' is excluded" if habit_of(node) is Habit.EXCLUDED else ""


def serve_webhook(api: Api, identity: Path) -> ThreadingHTTPServer:
    class Handler(QuietHandler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked = review.pop("request")
            why = refusal(api, asked["object"]) if asked["operation"] == "CREATE" else ""
            status = {"code": 403, "message": why}
            review["response"] = {"uid": asked["uid"], "allowed": not why, "status": status}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

    return serve(Handler, identity)


def configuration(port: int, ca: Path) -> Json:
    rule = {
        "apiGroups": [JANITOR_REQUESTS[0].group],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE", "DELETE"],
        "resources": [kind.plural for kind in JANITOR_REQUESTS],
    }
    client = {
        "url": f"https://127.0.0.1:{port}/",
        "caBundle": base64.b64encode(ca.read_bytes()).decode(),
    }
    webhook = {
        "name": "janitor.sandbox.opskit.dev",
        "clientConfig": client,
        "rules": [rule],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "admissionReviewVersions": ["v1"],
    }
    return {
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": NAME},
        "webhooks": [webhook],
    }
