"""The kubelets' log endpoint, for the API server alone. A pod's log is an annotation."""

import re
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from opskit.model.decoding import Json
from opskit.sandbox import manifests
from opskit.sandbox.simulated.https import QuietHandler, serve
from opskit.sandbox.simulated.loop import Loop

_STAMPED = re.compile(r"(\d{4}-\S+Z) ")


def serve_logs(loop: Loop, ca: Path, identity: Path) -> ThreadingHTTPServer:
    class Handler(QuietHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            pod = loop.admin.get("Pod", "/".join(url.path.split("/")[2:4])) or {"metadata": {}}
            fault = pod["metadata"].get("annotations", {}).get(manifests.LOG_FAULT)
            if fault == "hang":
                self.rfile.read(1)  # Until the other side goes away.
                return
            status, text = (500, "refused") if fault else _answer(pod, dict(parse_qsl(url.query)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(
                text.encode()[: int(dict(parse_qsl(url.query)).get("limitBytes", 2**31))]
            )

    return serve(Handler, identity, client_ca=ca)


def _answer(pod: Json, query: dict[str, str]) -> tuple[int, str]:
    if not pod["metadata"]:
        return 404, "pod does not exist"
    annotations = pod["metadata"].get("annotations", {})
    if query.get("previous") and manifests.PREVIOUS_LOG not in annotations:
        return 400, "previous terminated container not found"
    text = annotations.get(manifests.PREVIOUS_LOG if query.get("previous") else manifests.LOG, "")
    conditions = pod.get("status", {}).get("conditions", ())
    changed = max((each.get("lastTransitionTime") or "" for each in conditions), default="")
    if query.get("previous"):
        changed = pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["finishedAt"]
    lines = []
    for line in text.splitlines(keepends=True)[-int(query.get("tailLines", 0)) :]:
        stamped = _STAMPED.match(line)
        time, said = (stamped[1], line[stamped.end() :]) if stamped else (changed, line)
        lines.append(f"{time} {said}" if query.get("timestamps") and time else said)
    return 200, "".join(lines)
