"""Connecting as kubectl does, to the real API server."""

import contextlib
import itertools
import json
import os
import shutil
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import urllib3

import opskit
from opskit.cluster.live import LiveCluster
from opskit.config import Config
from opskit.errors import ApiError, InvalidInput, Unauthenticated, Unreachable
from opskit.kube import kubeconfig
from opskit.kube.kubeconfig import Target
from opskit.kube.proxy import bypasses
from opskit.kube.tls import tls_context
from opskit.kube.transport import Transport
from opskit.model.kinds import NODES
from opskit.sandbox.process import until
from opskit.support.clock import Clock
from tests.support.faults import Relay
from tests.support.https import Server


def document(bed):
    return json.loads(bed.sandbox.kubeconfig.read_text())


def token(bed):
    return document(bed)["users"][0]["user"]["token"]


def server(bed):
    return document(bed)["clusters"][0]["cluster"]["server"]


@pytest.mark.parametrize(("first_chooses", "expected"), [(True, "a"), (False, "b")])
def test_the_first_file_that_sets_a_context_wins(
    bed, tmp_path, monkeypatch, first_chooses, expected
):
    for name in "ab":
        each = document(bed)
        each["contexts"][0]["name"] = name
        each["current-context"] = name if first_chooses or name == "b" else ""
        if name == "b":  # Its entries have the same names as those of the first file.
            each["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:1"
        (tmp_path / name).write_text(json.dumps(each))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / n) for n in ("none", "a", "b")))
    cluster = opskit.connect()
    assert (cluster.context, cluster.server, cluster.writable) == (expected, server(bed), False)


def test_the_context_is_pinned(bed):
    path = bed.kubeconfig()
    cluster, node = bed.connect(path), bed.node()
    path.write_text("garbage: [")
    assert cluster.node(node).ready


def plugin(bed, script):
    command = {"command": sys.executable, "args": ["-c", script]}
    return bed.kubeconfig(
        {"token": "", "exec": command | {"apiVersion": "client.authentication.k8s.io/v1"}}
    )


@pytest.mark.parametrize("first", ["rejected", "expired"])
def test_an_exec_plugin_is_run_again(bed, tmp_path, first):
    good = {"token": token(bed)}
    stale = (
        {"token": "wrong"}
        if first == "rejected"
        else good | {"expirationTimestamp": "2020-01-01T00:00:00Z"}
    )
    (runs := tmp_path / "runs").write_text("")
    script = (
        f"import json; f = open({str(runs)!r}, 'r+'); again = f.read(); f.write('x');"
        f"print(json.dumps({{'status': {good} if again else {stale}}}))"
    )
    cluster = bed.connect(plugin(bed, script))
    for _ in range(3):
        cluster._api.all(NODES)
    assert (cluster.identity, runs.read_text()) == ("sandbox-user", "xx")


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("import sys; sys.exit('token=hunter2')", "exited with status 1"),
        ("print('hunter2')", "printed no ExecCredential"),
        ("import threading; threading.Event().wait()", "gave no answer"),
    ],
)
def test_a_broken_plugin_asks_for_a_login_and_leaks_nothing(bed, script, error):
    with pytest.raises(Unauthenticated, match=f"{error}.*Log in") as caught:
        bed.connect(plugin(bed, script), request=1 if "wait" in script else 60)
    assert "hunter2" not in str(caught.value)


def test_a_rejected_token_is_not_repeated(bed):
    with pytest.raises(Unauthenticated, match="Log in again") as caught:
        bed.connect(bed.kubeconfig({"token": "hunter2"}))
    assert "hunter2" not in str(caught.value)


def test_proxy_url_carries_lists_watches_and_writes(bed):
    node = bed.node()
    with Relay(server(bed), proxy=True) as proxy:
        # Only the relay knows where the server really is.
        cluster = bed.connect(
            bed.kubeconfig(cluster={"server": "https://127.0.0.1:1", "proxy-url": proxy.url})
        )
        opskit.plan(cluster, "cordon", node, reason="x").run()
        until(lambda: cluster.node(node).cordoned)
        assert all(request.startswith("CONNECT 127.0.0.1:1 ") for request in proxy.requests)


def test_https_proxy_and_tls_server_name(bed, monkeypatch):
    named = {"server": "https://api.invalid", "tls-server-name": "localhost"}
    with Relay(server(bed), proxy=True) as proxy:
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        assert bed.connect(bed.kubeconfig(cluster=named)).identity == "sandbox-user"
        with pytest.raises(Unreachable, match="tls-server-name"):
            bed.connect(bed.kubeconfig(cluster=named | {"tls-server-name": "other"}))


def test_a_new_connection_leaves_the_shared_tls_context_alone(bed, monkeypatch):
    """A change frees what another thread's handshake reads. That race is too rare to wait for."""
    changes, change = [], ssl.SSLContext.set_alpn_protocols

    def note(context, protocols):
        changes.append((context, protocols))
        change(context, protocols)

    monkeypatch.setattr(ssl.SSLContext, "set_alpn_protocols", note)
    context = tls_context(document(bed)["clusters"][0]["cluster"], b"")
    for _ in range(2):
        with urllib3.PoolManager(ssl_context=context) as pool:
            reply = pool.request("GET", f"{server(bed)}/version", preload_content=False)
            assert reply.connection.sock.selected_alpn_protocol() == "http/1.1"
            reply.close()
    assert [protocols for each, protocols in changes if each is context] == [["http/1.1"]]


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.1.2.3", "10.0.0.0/8", True),
        ("api.corp.example", "corp.example", True),
        ("corp.example", ".corp.example", False),
        ("notcorp.example", "corp.example", False),
        ("api.example", "api.example:8443", False),
        ("localhost", "", True),
    ],
)
def test_no_proxy_reads_as_in_go(host, no_proxy, direct):
    assert bypasses(host, 443, no_proxy) == direct


def test_impersonation(bed):
    assert (
        bed.connect(bed.kubeconfig({"as": "someone", "as-groups": ["sre"]})).identity == "someone"
    )


def test_in_cluster_credentials(bed, tmp_path, monkeypatch):
    shutil.copy(bed.sandbox._plane.ca, tmp_path / "ca.crt")
    (tmp_path / "token").write_text(token(bed))
    (tmp_path / "namespace").write_text("sre")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(server(bed)).port))
    cluster = opskit.connect()
    assert (cluster.context, cluster.namespace, cluster.identity) == (
        "in-cluster",
        "sre",
        "sandbox-user",
    )
    monkeypatch.setenv("POD_NAMESPACE", "ml")
    assert opskit.connect().namespace == "ml"


def test_a_wrong_context_or_no_kubeconfig(bed):
    with pytest.raises(InvalidInput, match="Did you mean 'opskit-sandbox'"):
        opskit.connect(bed.sandbox.kubeconfig, "opskit-sandbx")
    with pytest.raises(InvalidInput, match="opskit lab --demo"):
        opskit.connect()


def test_every_request_has_a_deadline(bed):
    with Relay(server(bed)) as relay:
        cluster = bed.connect(bed.kubeconfig(cluster={"server": relay.url}))
        cluster._api.transport.timeout = 0.5
        relay.mute()
        with pytest.raises(Unreachable, match="No answer"):
            cluster.nodes()


def test_retry_after_is_honoured(bed, monkeypatch):
    answers, pauses = [429, 429, 201], []

    class Throttling(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(answers.pop(0))
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(
                b"Too many requests" if answers else b'{"status": {"userInfo": {"username": "u"}}}'
            )

    def sleep(clock, seconds, wake=None, really=Clock.sleep):  # The demo's runner sleeps too.
        is_ours = threading.current_thread() is threading.main_thread()
        return pauses.append(seconds) if is_ours else really(clock, seconds, wake)

    monkeypatch.setattr(Clock, "sleep", sleep)
    with HTTPServer(("127.0.0.1", 0), Throttling) as fake:
        threading.Thread(target=fake.serve_forever, daemon=True).start()
        path = bed.kubeconfig(cluster={"server": f"http://127.0.0.1:{fake.server_port}"})
        assert bed.connect(path, context={"cluster_uid": ""}).identity == "u"
        fake.shutdown()
    assert pauses == [7, 7]


@pytest.mark.parametrize("skew", [-7200, -3, 3, 600])
def test_a_connection_tells_the_servers_time_however_the_laptop_is_set(bed, monkeypatch, skew):
    monkeypatch.setattr(Clock, "wall", lambda _: time.time() + skew)
    assert abs(bed.connect().now().timestamp() - time.time()) < 1.5


@pytest.mark.parametrize(
    ("who_am_i", "nodes", "outcome"),
    [
        (403, [403] * 3, "is not ready"),  # No role has been read yet.
        (201, [403, 200], None),  # It became ready in between.
        (201, [403, 403], "Ask for that permission"),
    ],
)
def test_a_server_that_has_just_restarted_is_an_outage_and_not_a_refusal(who_am_i, nodes, outcome):
    def answer(request):
        status = next(reviews) if "selfsubject" in request.path else left.pop(0)
        return status, {"status": {"userInfo": {"username": "u"}}, "message": "forbidden"}

    reviews, left = itertools.chain([201], itertools.repeat(who_am_i)), list(nodes)
    with Server(answer=answer) as server:
        target = Target("c", "", {"server": server.url}, {})
        api = LiveCluster(Transport(target, 30), Config(), writable=True).api
        with pytest.raises(ApiError, match=outcome) if outcome else contextlib.nullcontext():
            api.get(NODES, "n1")
    assert left == []
