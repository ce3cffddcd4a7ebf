"""What a real TLS server is sent, for each way that a kubeconfig can log in."""

import base64
import json
import sys
import threading
import time

import pytest
import trustme
import yaml

from opskit.errors import InvalidInput, Unauthenticated, Unreachable
from opskit.kube.kubeconfig import resolve
from opskit.kube.transport import Transport
from tests.support.https import Server

ROOT = trustme.CA()
CA = ROOT.create_child_ca()
SERVING = CA.issue_cert("127.0.0.1")
ALICE = ROOT.issue_cert("alice")
CERT = ALICE.cert_chain_pems[0].bytes()
KEY = ALICE.private_key_pem.bytes()
PAIR = {"clientCertificateData": CERT.decode(), "clientKeyData": KEY.decode()}


def b64(data):
    return base64.b64encode(data).decode()


def trusting(pem):
    return {"certificate-authority-data": b64(pem)}


def plugin(status, **more):
    script = f"print({json.dumps({'kind': 'ExecCredential', 'status': status})!r})"
    return {"exec": {"command": sys.executable, "args": ["-c", script], **more}}


class Login:
    def __init__(self, server, path):
        self.server = server
        self.path = path

    def document(self, user=(), cluster=()):
        cluster = {"server": self.server.url, **trusting(ROOT.cert_pem.bytes()), **dict(cluster)}
        return {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": dict(user)}],
        }

    def write(self, user=(), cluster=()):
        self.path.write_text(yaml.safe_dump(self.document(user, cluster)))

    def connect(self, timeout=30):
        self.transport = Transport(resolve(self.path, None), timeout)
        return self.ask()

    def ask(self):
        """The Authorization header and the certificate's name that the server saw."""
        self.transport.request("POST", "/version")
        last = self.server.requests[-1]
        return last.headers["Authorization"], last.client

    def __call__(self, user=(), cluster=()):
        self.write(user, cluster)
        return self.connect()


@pytest.fixture
def login(tmp_path):
    with Server(SERVING, ROOT) as server:
        yield Login(server, tmp_path / "kubeconfig")


@pytest.mark.parametrize(
    "anchor",
    [
        ROOT.cert_pem.bytes(),
        CA.cert_pem.bytes(),
        SERVING.cert_chain_pems[0].bytes(),
        trustme.CA().cert_pem.bytes() + CA.cert_pem.bytes(),
        "# Főtanúsítvány\n".encode() + CA.cert_pem.bytes(),
        CA.cert_pem.bytes().decode().replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["root", "intermediate", "leaf", "bundle", "comment", "notepad"],
)
def test_any_certificate_of_the_chain_may_be_the_anchor(login, anchor):
    assert login({"token": "t"}, trusting(anchor)) == ("Bearer t", "")


@pytest.mark.parametrize(
    ("cluster", "error"),
    [
        (trusting(trustme.CA().cert_pem.bytes()), Unreachable),
        (trusting(ROOT.create_child_ca().cert_pem.bytes()), Unreachable),
        (trusting(CA.cert_pem.bytes()) | {"tls-server-name": "other"}, Unreachable),
        ({"certificate-authority-data": "", "insecure-skip-tls-verify": "false"}, Unreachable),
        (trusting(b"no certificate"), InvalidInput),
    ],
    ids=["stranger", "sibling", "another name", "false in quotes", "no PEM"],
)
def test_a_server_that_is_not_trusted_gets_nothing(login, cluster, error):
    with pytest.raises(error, match="certificate-authority"):
        login({"token": "t"}, cluster)
    assert login.server.requests == []


@pytest.mark.parametrize(
    ("user", "sent"),
    [
        (plugin({"token": "t", **PAIR}), ("Bearer t", "alice")),
        (plugin({"token": None, **PAIR}), (None, "alice")),
        (plugin({"token": "t", "clientKeyData": ""}, env=None), ("Bearer t", "")),
        (plugin({"token": "t"}) | {"token": "own"}, ("Bearer own", "")),
        (plugin({"token": "t"}) | {"username": "a", "password": 1}, (f"Basic {b64(b'a:1')}", "")),
        (
            plugin({"token": "t"})
            | {"client-certificate-data": b64(CERT), "client-key-data": b64(KEY)},
            (None, "alice"),
        ),
        ({"token": "own", "tokenFile": "missing"}, ("Bearer own", "")),
        ({"token": b"bytes"}, ("Bearer bytes", "")),
    ],
)
def test_credentials_are_chosen_as_client_go_chooses(login, user, sent):
    assert login(user) == sent


@pytest.mark.parametrize(
    ("user", "error"),
    [
        (plugin({"token": "hunter2", "clientKeyData": "hunter2"}), "only one of"),
        (plugin({}), "neither a token nor a certificate"),
        (plugin(None), "printed no ExecCredential"),
        ({"client-certificate-data": b64(CERT)}, "without its key"),
        (
            {
                "client-certificate-data": b64(CERT),
                "client-key-data": b64(SERVING.private_key_pem.bytes()),
            },
            "does not belong",
        ),
        ({"token": "hunter2…"}, "not ASCII"),
        ({"exec": {"command": "x", "env": {"A": "hunter2"}}}, r"user 'u'.*exec\.env"),
        ({"exec": {"args": ["hunter2"]}}, "missing required field `command`"),
        ({"as-groups": "hunter2"}, "as-groups"),
        ({"auth-provider": {"name": "azure"}}, "kubelogin"),
    ],
)
def test_a_broken_login_is_named_and_never_goes_on_as_anonymous(login, user, error):
    with pytest.raises((Unauthenticated, InvalidInput), match=error) as caught:
        login(user)
    assert "hunter2" not in str(caught.value)
    assert login.server.requests == []


def test_a_plugin_gets_its_arguments_as_spelt_and_gos_zero_time_is_no_expiry(login, tmp_path):
    (script := tmp_path / "plugin.py").write_text(
        "import json, os, sys\n"
        "token = '-'.join([sys.argv[1], os.environ['A'], str(os.getpid())])\n"
        "status = {'token': token, 'expirationTimestamp': '0001-01-01T00:00:00Z'}\n"
        "print(json.dumps({'status': status}))"
    )
    env = [{"name": "A", "value": "VALUE"}]
    login.write({"exec": {"command": sys.executable, "args": [str(script), "ARG"], "env": env}})
    login.path.write_text(login.path.read_text().replace("ARG", "1.10").replace("VALUE", "true"))
    first = login.connect()
    assert first[0].startswith("Bearer 1.10-true-")
    assert login.ask() == first


def test_a_token_file_is_read_again_and_outlasts_its_replacement(login, tmp_path):
    (file := tmp_path / "token").write_text("old\r\n", "utf-16")
    assert login({"tokenFile": "token"})[0] == "Bearer old"
    statuses = iter([401, 200, 401, 200])
    login.server.answer = lambda _: (next(statuses), {})
    file.unlink()
    assert login.ask()[0] == "Bearer old"
    file.write_text("new")
    assert login.ask()[0] == "Bearer new"


@pytest.mark.parametrize(
    "user",
    [
        {"token": "t"},
        {"tokenFile": "missing"},
        {"username": "a", "password": "b"},
        {"exec": {"command": "never-run"}},
        {"auth-provider": {"name": "oidc"}},
    ],
    ids=lambda user: next(iter(user)),
)
def test_no_credential_goes_to_a_plain_http_server(tmp_path, user):
    with Server() as server:
        login = Login(server, tmp_path / "kubeconfig")
        address = server.url.replace("http://", "HTTP://a:b@")
        assert login(user | {"as": "Žofie"}, {"server": address}) == (None, "")
        assert server.requests[0].headers["Impersonate-User"].encode("latin-1") == "Žofie".encode()
        server.answer = lambda _: (401, {})
        with pytest.raises(Unauthenticated, match="none are sent without TLS"):
            login.ask()


def test_a_bad_proxy_url_is_named_without_its_password(login):
    with pytest.raises(InvalidInput, match="proxy-url") as caught:
        login(cluster={"proxy-url": "http://me:hunter2@127.0.0.1:port"})
    assert "hunter2" not in str(caught.value)


def test_kubeconfigs_in_one_file_are_never_mixed_up_silently(login):
    first, second = (login.document({"token": token}) for token in "ab")
    login.path.write_text(yaml.safe_dump(first) + yaml.safe_dump(second))
    with pytest.warns(UserWarning, match=r"'clusters' twice.*KUBECONFIG"):
        assert login.connect()[0] == "Bearer b"
    login.path.write_text(yaml.safe_dump_all([first, second]))
    with pytest.raises(InvalidInput, match="2 YAML documents"):
        login.connect()
    login.path.write_text(yaml.safe_dump(first | {"users": first["users"] + second["users"]}))
    with pytest.raises(InvalidInput, match="two users named 'u'"):
        login.connect()


def id_token(seconds):
    claims = json.dumps({"exp": time.time() + seconds}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


class Issuer(Server):
    """Each refresh token works once, as with Dex."""

    def __init__(self):
        super().__init__(SERVING, answer=self._answer)
        self.endpoint = f"{self.url}/token"
        self.issued = []
        self.lifetime = 3600
        self.knows = lambda request: request.headers["Authorization"] == f"Basic {b64(b'app:s')}"

    def _answer(self, request):
        if request.path == "/.well-known/openid-configuration":
            return 200, {"token_endpoint": self.endpoint}
        if not self.knows(request) or request.form["refresh_token"] != f"r{len(self.issued)}":
            return 400, {"error": "invalid_grant"}
        self.issued.append(id_token(self.lifetime))
        return 200, {"id_token": self.issued[-1], "refresh_token": f"r{len(self.issued)}"}

    def user(self, changes=()):
        settings = {
            "idp-issuer-url": self.url,
            "idp-certificate-authority-data": b64(CA.cert_pem.bytes()),
            "client-id": "app",
            "client-secret": "s",
            "id-token": id_token(-60),
            "refresh-token": "r0",
        }
        return {"auth-provider": {"name": "oidc", "config": settings | dict(changes)}}


@pytest.fixture
def issuer():
    with Issuer() as started:
        yield started


def test_a_valid_id_token_is_sent_as_it_is(login, issuer):
    token = id_token(60)
    assert login(issuer.user({"id-token": token}))[0] == f"Bearer {token}"
    assert issuer.requests == []


@pytest.mark.parametrize("held", [id_token(-60), None, "damaged"], ids=["old", "none", "damaged"])
def test_an_id_token_is_renewed_and_kubectl_stays_logged_in(login, issuer, held):
    login.write(issuer.user({"id-token": held}))
    login.path.chmod(0o600)
    assert login.connect() == login.ask() == (f"Bearer {issuer.issued[0]}", "")
    renewed = issuer.user({"id-token": issuer.issued[0], "refresh-token": "r1"})
    assert yaml.safe_load(login.path.read_text()) == login.document(renewed)
    assert login.path.stat().st_mode & 0o777 == 0o600
    assert list(login.path.parent.glob("*kubeconfig*")) == [login.path]


def test_a_public_client_names_itself_in_the_form(login, issuer):
    issuer.knows = lambda request: request.form.get("client_id") == "app"
    assert login(issuer.user({"client-secret": None}))[0] == f"Bearer {issuer.issued[0]}"


def test_a_token_that_kubectl_renewed_is_taken_up_but_not_another_logins(login, issuer):
    issuer.lifetime = 1  # So near its end that every request asks for the next.
    login(issuer.user())
    login.write(issuer.user({"id-token": id_token(3600), "client-id": "other"}))
    assert login.ask()[0] == f"Bearer {issuer.issued[1]}"
    theirs = id_token(3600)
    login.write(issuer.user({"id-token": theirs}))
    assert login.ask()[0] == f"Bearer {theirs}"


def test_a_kubeconfig_that_kubectl_has_locked_is_left_alone(login, issuer):
    login.write(issuer.user())
    before = login.path.read_text()
    (lock := login.path.with_name("kubeconfig.lock")).touch()
    with pytest.warns(UserWarning, match="not saved"):
        assert login.connect()[0] == f"Bearer {issuer.issued[0]}"
    assert (login.path.read_text(), lock.exists()) == (before, True)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"refresh-token": "hunter2"}, "got no new id-token"),
        ({"refresh-token": None}, "no refresh-token"),
        ({"idp-certificate-authority-data": None}, "CERTIFICATE_VERIFY_FAILED"),
    ],
)
def test_a_renewal_that_fails_says_why(login, issuer, changes, error):
    with pytest.raises((Unauthenticated, Unreachable), match=error) as caught:
        login(issuer.user(changes))
    assert "hunter2" not in str(caught.value)
    assert (login.server.requests, issuer.issued) == ([], [])


def test_no_refresh_token_goes_to_a_plain_http_endpoint(login, issuer):
    with Server() as plain:
        issuer.endpoint = plain.url
        with pytest.raises(Unauthenticated, match="not https://"):
            login(issuer.user())
        assert plain.requests == []


def test_a_silent_issuer_meets_the_deadline(login, issuer):
    over = threading.Event()
    issuer.answer = lambda _: (over.wait(), {})
    login.write(issuer.user())
    try:
        with pytest.raises(Unreachable, match=r"OIDC issuer.*timed out"):
            login.connect(timeout=0.3)
    finally:
        over.set()


def test_the_gcp_provider_runs_its_command_for_an_expired_token(login, tmp_path):
    answer = {"credential": {"access_token": "new", "token_expiry": "2999-01-01T00:00:00Z"}}
    (script := tmp_path / "gcloud.py").write_text(f"print({json.dumps(answer)!r})")
    settings = {
        "access-token": "old",
        "expiry": "2020-01-01T00:00:00Z",
        "cmd-path": sys.executable,
        "cmd-args": str(script),
    }
    user = {"auth-provider": {"name": "gcp", "config": settings}}
    assert login(user)[0] == "Bearer new"
    script.write_text("raise SystemExit('hunter2')")
    with pytest.raises(Unauthenticated, match="gave no token") as caught:
        login(user)
    assert "hunter2" not in str(caught.value)


def test_a_server_that_speaks_no_tls_is_not_blamed_on_the_certificate(tmp_path):
    with Server() as server, pytest.raises(Unreachable, match="write the address with http://"):
        Login(server, tmp_path / "kubeconfig")({}, {"server": server.url.removeprefix("http://")})


def test_http_to_a_tls_port_is_named(tmp_path):
    said = "Client sent an HTTP request to an HTTPS server."
    with (
        Server(answer=lambda _: (400, said)) as server,
        pytest.raises(InvalidInput, match="with https://"),
    ):
        Login(server, tmp_path / "kubeconfig")({"token": "t"})
