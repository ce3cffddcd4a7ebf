"""Kubelets: on a Ready node, pods start at once and finish terminating at once."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from opskit.model.kinds import NODES, PODS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.sandbox import manifests
from opskit.sandbox.simulated.cloud import INCURABLE, Cloud
from opskit.sandbox.simulated.loop import Loop, next_pass_on_error


class Kubelets:
    def __init__(self, loop: Loop, cloud: Cloud) -> None:
        self._loop, self._cloud = loop, cloud
        self._answered: dict[str, str] = {}

    def __call__(self) -> None:
        nodes = {node.name: node for node in self._loop.all(NODES) if node.ready}
        for pod in self._loop.all(PODS):
            version = pod.metadata.resource_version
            if (node := nodes.get(pod.node_name)) and self._answered.get(pod.uid) != version:
                with next_pass_on_error():
                    self._sync(pod, node)
                    self._answered[pod.uid] = version

    def _sync(self, pod: Pod, node: Node) -> None:
        if pod.terminating:
            return self._loop.admin.delete("Pod", pod.key, pod.uid)
        if pod.finished or pod.ready or manifests.SCRIPTED in pod.annotations:
            return None
        container = pod.spec.containers[0].name
        status = manifests.running(container=container)
        if container == "gpu-reset":
            self._cloud.reset_gpus(node.name)
            status = manifests.exited(int(INCURABLE in node.annotations), container=container)
        self._loop.api.patch(PODS, pod, {"status": status}, "status")
        return None


def serve_logs(loop: Loop, ca: Path, identity: Path) -> ThreadingHTTPServer:
    """The kubelet's log endpoint, for the API server alone. A pod's log is an annotation."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            pod = loop.admin.get("Pod", "/".join(url.path.split("/")[2:4])) or {}
            text = pod.get("metadata", {}).get("annotations", {}).get(manifests.LOG, "")
            tail = int(parse_qs(url.query).get("tailLines", ["0"])[0])
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(text.splitlines(keepends=True)[-tail:]).encode())

        def log_message(self, *_: object) -> None:
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity)
    tls.load_verify_locations(ca)
    tls.verify_mode = ssl.CERT_REQUIRED
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    return server
