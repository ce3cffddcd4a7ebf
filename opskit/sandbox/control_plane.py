"""Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler."""

import contextlib
import json
import secrets
import signal
from pathlib import Path

from opskit.errors import OpskitError, SandboxError
from opskit.kube.kubeconfig import resolve
from opskit.kube.transport import Transport
from opskit.sandbox.admin import Admin
from opskit.sandbox.process import Process, free_ports, until
from opskit.sandbox.programs import NEEDS_EXTRA, find_programs

CONTEXT = "opskit-sandbox"
USER = "sandbox-user"
RUNNER = "sandbox-runner"
READER = "sandbox-reader"
_SYSTEM = "sandbox-system"
_GROUPS = dict.fromkeys((USER, RUNNER, _SYSTEM), "system:masters") | {READER: "sandbox-readers"}
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": [_SYSTEM, RUNNER, "system:apiserver"]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}
_CONTROLLERS = (
    "daemonset,deployment,disruption,garbagecollector,job,namespace,nodelifecycle,podgc,"
    "replicaset,ttl-after-finished"
)


class ControlPlane:
    """Everything listens on loopback, and wants a certificate or token made for this run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes = dict[str, Process]()
        self.ca = folder / "ca.pem"
        self.identity = folder / "identity.pem"
        self.audit_log = folder / "audit.jsonl"
        self._programs = find_programs()
        self._tokens = {name: secrets.token_urlsafe(24) for name in _GROUPS}
        self.port, self.etcd_port, self._peer_port = free_ports(3)
        self._write_credentials()
        self.system_kubeconfig = self.write_kubeconfig(folder / "system.kubeconfig", _SYSTEM)
        self.admin = Admin(Transport(resolve(self.system_kubeconfig, None), timeout=60))

    def _write_credentials(self) -> None:
        try:
            import trustme
        except ImportError:
            raise SandboxError(NEEDS_EXTRA) from None
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1", "localhost")
        authority.cert_pem.write_to_path(self.ca)
        issued.private_key_and_cert_chain_pem.write_to_path(self.identity)
        rows = (f"{token},{name},{name},{_GROUPS[name]}\n" for name, token in self._tokens.items())
        (self.folder / "tokens.csv").write_text("".join(rows))
        (self.folder / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))

    def write_kubeconfig(self, path: Path, user: str = USER) -> Path:
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.ca),
        }
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self._tokens[user]}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": user}}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(document, indent=2))
        return path

    def start_etcd(self) -> None:
        client, peer = (f"https://127.0.0.1:{port}" for port in (self.etcd_port, self._peer_port))
        tls = {
            "cert-file": self.identity,
            "key-file": self.identity,
            "trusted-ca-file": self.ca,
            "client-cert-auth": "true",
        }
        flags = {
            "data-dir": self.folder / "etcd",
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            "unsafe-no-fsync": "true",
        }
        self._run("etcd", flags | tls | {f"peer-{flag}": value for flag, value in tls.items()})

    def start_api_server(self) -> None:
        """Also starts it again, on the same port, after `stop("kube-apiserver")`."""
        identity_flags = (
            "tls-cert-file tls-private-key-file etcd-certfile etcd-keyfile kubelet-client-key "
            "kubelet-client-certificate service-account-key-file service-account-signing-key-file"
        )
        flags = {
            "etcd-servers": f"https://127.0.0.1:{self.etcd_port}",
            "etcd-cafile": self.ca,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "token-auth-file": self.folder / "tokens.csv",
            "anonymous-auth": "false",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://localhost",
            "service-cluster-ip-range": "10.96.0.0/24",
            "disable-admission-plugins": "ServiceAccount",
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
            "allow-privileged": "true",
            "kubelet-preferred-address-types": "InternalIP",
            "kubelet-certificate-authority": self.ca,
            "audit-policy-file": self.folder / "audit-policy.json",
            "audit-log-path": self.audit_log,
            "enable-priority-and-fairness": "false",
            "event-ttl": "168h",
        }
        self._run("kube-apiserver", flags | dict.fromkeys(identity_flags.split(), self.identity))
        until(self._is_ready, "the API server")

    def start_controllers(self) -> None:
        flags = {
            "controllers": _CONTROLLERS,
            # Simulated kubelets send no heartbeats; they set their own Ready condition.
            "node-monitor-grace-period": "8760h",
        }
        self._run("kube-controller-manager", flags | self._client_flags())
        self.start_scheduler()

    def start_scheduler(self, name: str = "default-scheduler") -> None:
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {
                "kubeconfig": str(self.system_kubeconfig),
                "qps": 500,
                "burst": 500,
            },
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": name}],
        }
        (self.folder / f"{name}.json").write_text(json.dumps(config))
        self._run(
            "kube-scheduler", {"config": self.folder / f"{name}.json", "secure-port": 0}, name
        )

    def scheduler_dump(self, name: str = "default-scheduler") -> str:
        """Signal a scheduler that has already scheduled something, and return what it logs."""
        process = self.processes[name]
        before = process.log.stat().st_size
        process.send_signal(signal.SIGUSR2)

        def dumped() -> str:
            process.check()
            text = process.log.read_bytes()[before:].decode()
            queue = text.partition("Dump of scheduling queue")[2]
            return text if 'pods=""\n' in queue or "\n >\n" in queue else ""

        return until(dumped, "the scheduler's dump")

    def stop(self, *names: str) -> None:
        for name in names or reversed(list(self.processes)):
            self.processes.pop(name).stop()

    def _client_flags(self) -> dict[str, object]:
        return {
            "kubeconfig": self.system_kubeconfig,
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 500,
            "kube-api-burst": 500,
        }

    def _run(self, program: str, flags: dict[str, object], name: str = "") -> None:
        name = name or program
        self.processes[name] = Process(self._programs[program], flags, self.folder / f"{name}.log")

    def _is_ready(self) -> bool:
        for process in self.processes.values():
            process.check()
        with contextlib.suppress(OpskitError):
            return self.admin.transport.request("GET", "/readyz", accept="*/*") == b"ok"
        return False
