"""Settings, credentials, and a store that is down, slow, partial or something else."""

import contextlib
import json
import socket
import threading
from datetime import timedelta
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest
import re2
from hypothesis import given
from hypothesis import strategies as st

import opskit
from opskit.cli.doctor import examine
from opskit.config import load_config
from opskit.errors import InvalidInput, NotFound
from opskit.metrics import promql, queries
from opskit.metrics.series import Ask, Topic
from opskit.model.matchers import parse_matchers
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.https import QuietHandler
from opskit.support.text import utcnow
from opskit.support.times import past_moment
from tests.support.objects import T0

EMPTY = {"status": "success", "data": None}


@contextlib.contextmanager
def store(answer):
    """`answer` is given the handler, and returns a status and a body, or answers by itself."""
    asked = []

    class Handler(QuietHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            asked.append((self.path, dict(self.headers), parse_qs(form)))
            if reply := answer(self):
                self.send_response(reply[0])
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(reply[1]).encode())

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def empty(handler, **more):
    is_a_query = "/query" in handler.path
    return 200, EMPTY | ({"data": {"result": []}} if is_a_query else {}) | more


@pytest.fixture
def why(bed):
    """The verdict on a job that was killed for memory, which needs no metrics."""
    bed.pod(
        bed.node(),
        8,
        name="train-0",
        labels={"job-name": "train"},
        status=m.exited(137, "OOMKilled"),
    )

    def investigate(url, **settings):
        cluster = bed.connect(context={"prometheus": {"url": url, **settings}})
        found = opskit.investigate(cluster, bed.namespace, "train")
        assert found.verdict == "workload"
        return found

    return investigate


def only_gap(found):
    (gap,) = found.gaps
    assert gap.source == "Prometheus"
    assert gap.detail in found.caveats
    return gap


def test_the_store_gets_its_own_credentials_and_never_the_clusters(bed, why, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfits-own-token\r\n")
    with store(empty) as (url, asked):
        found = why(f"{url}/prom/api/v1/", token_file="token", headers={"X-Scope-OrgID": "gpu"})
    clusters = json.loads(bed.sandbox.kubeconfig.read_text())["users"][0]["user"]["token"]
    assert found.gaps == ()
    assert clusters not in repr(asked)
    assert {(h["Authorization"], h["X-Scope-OrgID"]) for _, h, _ in asked} == {
        ("Bearer its-own-token", "gpu")
    }
    assert all(path.startswith("/prom/api/v1/") and path.count("api") == 1 for path, *_ in asked)


def test_a_redirect_is_not_followed(why):
    with store(lambda _: (307, "")) as (url, asked):
        assert "is no login page" in only_gap(why(url)).detail
    assert "/elsewhere" not in [path for path, *_ in asked]


def test_no_message_has_the_stores_password(why):
    def echo(handler):
        return 422, {"status": "error", "error": f"bad {handler.headers['X-Key']}"}

    with store(echo) as (url, _):
        found = why(url.replace("//", "//me:hunter2hunter2@"), headers={"X-Key": "k3y-k3y-k3y"})
    said = repr(found) + repr(found._cluster.config)
    assert "could not answer a query: bad [redacted]" in said
    assert not any(secret in said for secret in ("hunter2", "k3y"))


def test_a_store_that_is_down_is_named(why):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        gap = only_gap(why(url))
    assert (gap.cause, f"Prometheus at {url} cannot be reached" in gap.detail) == (
        "unreachable",
        True,
    )


@pytest.mark.parametrize("drips", [False, True])
def test_a_slow_store_is_waited_for_once(bed, drips):
    """It never ends its answers, so the verdict's coming at all shows that the wait is bounded."""
    over = threading.Event()

    def stall(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" * drips)
        while not over.wait(0.05):
            handler.wfile.write(b" " * drips)

    with store(stall) as (url, asked):
        cluster = bed.connect(context={"prometheus": {"url": url, "timeout": 0.3}})
        ask = Ask(Topic.ACTIVITY, ("n0",), T0, T0 + timedelta(hours=1))
        gaps = [cluster.metrics().read(ask, ()).gaps for _ in range(3)]
        over.set()
    assert gaps[0] == gaps[2]
    assert ("did not answer in time" in gaps[0][0].detail, len(asked) <= 1) == (True, True)


def test_one_verdicts_queries_share_five_seconds(why, monkeypatch):
    clock, allowed = [0.0], []

    def gather(self, requests, seconds):
        allowed.append(seconds)
        clock[0] += 1
        return dict.fromkeys(requests, opskit.metrics.client.Reply([], ("slow",)))

    monkeypatch.setattr("opskit.metrics.client.Client.gather", gather)
    monkeypatch.setattr(
        "opskit.metrics.store.time", type("Time", (), {"monotonic": lambda: clock[0]})
    )
    why("http://127.0.0.1:1")
    assert len(allowed) > 1
    assert allowed == [allowed[0] - spent for spent in range(len(allowed))]
    assert allowed[0] < 5


@pytest.mark.parametrize("flag", [{"warnings": ["store eu-1 is down"]}, {"isPartial": True}])
def test_a_partial_answer_is_a_gap(why, flag):
    with store(lambda handler: empty(handler, **flag)) as (url, _):
        gap = only_gap(why(url))
    assert (gap.cause, "only part of an answer" in gap.detail) == ("partial", True)


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        ((403, ""), "Check `token_file`"),
        ((200, "<html>"), "login page"),
        ((503, ""), "that it is up"),
    ],
)
def test_what_is_no_answer_names_its_cause(why, reply, says):
    with store(lambda _: reply) as (url, _):
        assert says in only_gap(why(url)).detail


def test_a_job_that_is_not_found_says_that_the_store_was_down(bed):
    with store(lambda _: (503, "")) as (url, _), pytest.raises(NotFound, match="sent no metrics"):
        opskit.investigate(bed.connect(context={"prometheus": {"url": url}}), bed.namespace, "gone")


@pytest.mark.parametrize(
    ("status", "says"),
    [
        (m.running(utcnow() - timedelta(hours=1)), "a hang or a straggler may not show"),
        (m.exited(1), "may know more"),
    ],
)
def test_a_verdict_that_an_outage_leaves_open_says_so(bed, status, says):
    bed.pod(bed.node(), 8, labels={"job-name": "train"}, status=status)
    with store(lambda _: (503, "")) as (url, _):
        cluster = bed.connect(context={"prometheus": {"url": url}})
        found = opskit.investigate(cluster, bed.namespace, "train")
    assert says in found.summary
    assert found.next_step.startswith(f"Prometheus at {url} sent no metrics")


def test_doctor_warns_of_a_store_that_is_too_slow_for_its_timeout(past):
    past.gpus(past.bed.node())
    cluster = past.connect(timeout=0.001)
    assert "Set its `timeout` to" in " ".join(examine(lambda: cluster, None)["detail"])


def test_a_real_prometheus_with_the_wrong_authority_or_password(why, past):
    assert "Check `ca_file`" in only_gap(why(past.prometheus.url)).detail
    assert only_gap(why(past.prometheus.url, ca_file=str(past.prometheus.ca))).cause == "forbidden"
    assert "is missing or is not PEM" in only_gap(why(past.prometheus.url, ca_file="none")).detail


def test_too_many_series_are_a_gap(past, monkeypatch):
    past.died(["n0", "n1"])
    monkeypatch.setattr("opskit.metrics.store.MOST_SERIES", 12)
    assert any("some are left out" in gap.detail for gap in past.why().gaps)


@given(st.integers(1, 92 * 86400), st.integers(1, 20_000))
def test_every_grid_is_bounded(span, nodes):
    times = queries.grid(1e9, 1e9 + span, nodes, finest=15, most=2880)
    points = (times.end - times.start) / times.step + 1
    assert points <= 2882
    assert points * nodes * 8 <= max(250_000 + 16 * nodes, 26 * 8 * nodes)


@given(st.sets(st.text('ab.*|\\("-', min_size=1, max_size=4), min_size=1), st.booleans())
def test_a_list_of_names_matches_those_names_alone(names, is_long):
    names = {f"{'ip-10.' * 400 * is_long}{name}.x" for name in names}
    pattern = json.loads(str(promql.among("node", names)).removeprefix("node=~"))
    others = {name.replace(".", "a") for name in names} | {name + "a" for name in names}
    assert {each for each in names | others if re2.fullmatch(pattern, each)} == names


@pytest.mark.parametrize(
    "given_",
    [{"cluster": "a"}, 'cluster="a"', " { cluster = 'a', } ", ('cluster="a"',)],
)
def test_matchers_as_people_write_them(given_):
    assert list(map(str, parse_matchers(given_))) == ['cluster="a"']


@pytest.mark.parametrize(
    ("section", "says"),
    [
        ('url = "prometheus:9090"', "must begin with http"),
        ('url = "http://u:secret@p/graph?g0=x"', "no \\? or #"),
        ('url = "http://p"\nmatchers = "cluster=prod"', "is not a label matcher"),
        ('url = "http://p"\nmatchers = { "a-b" = "c" }', "is not a Prometheus label"),
        ('url = "http://p"\nheaders = { X = "secret\\nY: 1" }', "on one line"),
        ('url = "http://p"\ntoken = "secret"', "Did you mean 'token_file'"),
    ],
)
def test_bad_settings(tmp_path, section, says):
    (path := tmp_path / "opskit.toml").write_text(f"[contexts.a.prometheus]\n{section}")
    with pytest.raises(InvalidInput, match=says) as error:
        load_config(path)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "2h",
        "2 hours ago",
        "120m",
        "2026-03-01 01:00",
        "2026-03-01T01:00:00Z",
        "2026-03-01 01:00:00 UTC",
        "2026-03-01 02:00 +01:00",
    ],
)
def test_times_as_people_type_them(text):
    assert past_moment(text, T0) == T0 - timedelta(hours=2)
