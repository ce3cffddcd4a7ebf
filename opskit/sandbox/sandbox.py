"""The sandbox as one object: start it, connect to it, stop it."""

import contextlib
import json
import os
import secrets
import shutil
import sys
import threading
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from opskit.cluster.base import Cluster
from opskit.cluster.live import connect, live
from opskit.config import Topology, load_config
from opskit.errors import InvalidInput, NotFound, SandboxError, did_you_mean
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.provider.server import Server
from opskit.remediation import runners
from opskit.runner.runner import Runner
from opskit.sandbox import manifests, reader_role, team
from opskit.sandbox.control_plane import CONTEXT, READER, RUNNER, ControlPlane
from opskit.sandbox.folder import READER_KUBECONFIG, claim
from opskit.sandbox.process import until
from opskit.sandbox.prometheus import Prometheus
from opskit.sandbox.simulated import janitor, janitor_webhook, karpenter, koordinator
from opskit.sandbox.simulated.burn_ins import BurnIns
from opskit.sandbox.simulated.cloud import Cloud
from opskit.sandbox.simulated.descheduler import Descheduler
from opskit.sandbox.simulated.kubelets import Kubelets
from opskit.sandbox.simulated.logs import serve_logs
from opskit.sandbox.simulated.loop import Loop
from opskit.sandbox.stories import series, tell_stories
from opskit.sandbox.stories.incidents import write_dumps
from opskit.support.text import utcnow

_SECONDS_TO_HAND_OVER = 5
_SETTINGS = """\
# Written by the opskit sandbox, whose machines are simulated and so take seconds.
version = 1

[contexts.{context}]
writable = true
cluster_uid = "{uid}"
lock_namespace = "nvsentinel"
csp = {{ address = "{address}", token_file = "state/provider-token" }}
{prometheus}
[guards]
fleet_budget = 16
rack_budget = 4

[gpu_reset]
image = "{image}"

[burn_in.dcgm]
image = "{image}"
timeout = 30

[burn_in.nccl]
image = "{image}"
timeout = 30

[timeouts]
poll = 0.2
lease = 4
soak = 0.5
api_outage = 60
drain = 20
signal = 10
reboot = 30
terminate = 30
manual = 120
gpu_services = 30
gpu_reset = 30
janitor_pickup = 15
fault_clear = 5
reserve = 5
replacement = 20
hold = 600
"""
_PROMETHEUS = """
[contexts.{context}.prometheus]
url = "{url}"
ca_file = {ca}
headers = {{ Authorization = "{login}" }}
"""


class Sandbox:
    """A local cluster: real etcd, Kubernetes and Prometheus servers, with simulated machines.

    Use it in a `with` statement, or call `start` and `stop`. It listens on loopback only, and
    nothing of it outlives this process. It needs the `sandbox` extra, and Linux or macOS.

    Args:
        folder: Where it keeps its files. It is made if it does not exist.
        fleet: Whether it has the demo's 64 nodes, jobs, Prometheus and runner. Otherwise it is
            empty.
        janitor: Whether NVSentinel's janitor is simulated too.
        reboot_seconds: How long a simulated machine takes to reboot.
        settings: Your own `opskit.toml`. The sandbox takes everything from it but `contexts`,
            `timeouts`, `approval`, `gpu_reset` and `reservations`. While it runs, the modules
            beside that file can be imported.

    Attributes:
        folder: Its folder, as an absolute path.
        kubeconfig: The kubeconfig of a user who has every right.
        config: The `opskit.toml` that it writes, in which its context is writable.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        fleet: bool = True,
        janitor: bool = False,
        reboot_seconds: float = 3,
        settings: str | os.PathLike[str] | None = None,
    ) -> None:
        self.folder = Path(folder).resolve()
        self.kubeconfig = self.folder / "kubeconfig"
        self.config = self.folder / "opskit.toml"
        self._team_file = Path(settings).expanduser().absolute() if settings else None
        self._is_running = False
        self._fleet = fleet
        self._janitor = janitor
        self._reboot_seconds = reboot_seconds
        self._stack = contextlib.ExitStack()

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point opskit and kubectl at this sandbox."""
        variables = {"KUBECONFIG": str(self.kubeconfig), "OPSKIT_CONFIG": str(self.config)}
        if self._team_file:
            variables["PYTHONPATH"] = team.python_path(self._team_file)
        return variables

    def connect(self, writable: bool | None = None, *, reader: bool = False) -> Cluster:
        """Connect to the sandbox, with its settings.

        Args:
            writable: Pass False for a connection that refuses to write.
            reader: Connect as a user who has only the role `opskit-reader`. That user's kubeconfig
                is `reader.kubeconfig` in the sandbox's folder.

        Returns:
            A live cluster, as from `opskit.connect`.
        """
        kubeconfig = self.folder / READER_KUBECONFIG if reader else self.kubeconfig
        return connect(kubeconfig, writable=writable, config=self.config)

    def patch_node(self, node: str, changes: Mapping[str, Any]) -> None:
        """Change a node as its kubelet or a health agent would. `writes` does not list this.

        Args:
            node: Its name.
            changes: Part of a Node's manifest. Labels, annotations and conditions are merged with
                those that it has, and a label set to None is removed.

        Raises:
            NotFound: There is no such node.
            InvalidInput: `changes` is not part of a manifest.
            ApiError: The API server finds a value invalid.
            SandboxError: The sandbox is not running.
        """
        self._node(node)
        if not (isinstance(changes, Mapping) and changes.keys() <= {"metadata", "spec", "status"}):
            raise InvalidInput(
                "`changes` must be part of a Node's manifest, under `metadata`, `spec` or "
                '`status`, as in {"metadata": {"labels": {"example.com/bmc": "true"}}}.'
            )
        self._admin.patch_node(node, dict(changes))

    def power_cycle(self, node: str) -> None:
        """Reboot a simulated machine without the provider, as your own action's tool would.

        It returns at once. The node stops being Ready, and after `reboot_seconds` it is back with a
        new boot ID and without its faults. `signals` does not list this.

        Args:
            node: Its name.

        Raises:
            NotFound: There is no such node.
            SandboxError: The sandbox is not running.
        """
        found = self._node(node)
        self._cloud.send("reboot", found)

    def signals(self, node: str | None = None) -> list[tuple[str, str]]:
        """List the reboot and terminate signals that the provider has received.

        Args:
            node: Only those for this node.

        Returns:
            The method and the node of each, oldest first, such as `("SendRebootSignal",
            "gpu-017")`.
        """
        calls = map(json.loads, (self.folder / "provider.jsonl").read_text().splitlines())
        sent = ((call["method"], call["node"]) for call in calls if call["method"] != "IsNodeReady")
        return [signal for signal in sent if node in (None, signal[1])]

    def writes(self) -> list[str]:
        """Every write that a user has asked of the API server, from its audit log.

        Dry runs and access reviews store nothing, and are left out. So is the demo's runner.
        """
        events = map(json.loads, self._plane.audit_log.read_text().split("\n")[:-1])
        asked = ((event["verb"], urlsplit(event["requestURI"])) for event in events)
        return [
            f"{verb} {url.path}"
            for verb, url in asked
            if "/selfsubject" not in url.path and "dryRun" not in parse_qs(url.query)
        ]

    def start(self) -> Self:
        """Start the servers, and return this sandbox once it is ready.

        Programs that are not on PATH are first fetched from conda-forge into your cache folder.

        Raises:
            SandboxError: The folder is in use, or a program cannot be fetched or started.
            InvalidInput: `settings` cannot be read.
        """
        if os.name != "posix":
            raise SandboxError("The sandbox runs on Linux and macOS. On Windows, use WSL.")
        with contextlib.ExitStack() as stack:
            stack.enter_context(claim(self.folder))
            self._start(stack)
            self._is_running = True
            self._stack = stack.pop_all()
        return self

    def stop(self) -> None:
        """Stop the servers and delete their data. The logs stay. Calling it again does nothing."""
        self._is_running = False
        self._stack.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _node(self, name: str) -> Node:
        if not self._is_running:
            raise SandboxError("The sandbox is not running. Call `start`, or use it in a `with`.")
        if name and (found := self._loop.api.get(NODES, name)):
            return found
        near = did_you_mean(name, (node.name for node in self._loop.all(NODES)))
        raise NotFound(f"The sandbox has no node {name!r}.{near or ' Check the name.'}")

    def _start(self, stack: contextlib.ExitStack) -> None:
        topology = Topology()
        if self._team_file:  # Read first, so that a mistake in it starts no server.
            topology = load_config(self._team_file).topology
            stack.enter_context(team.importable(self._team_file))
        state = self.folder / "state"
        shutil.rmtree(state, ignore_errors=True)
        state.mkdir(mode=0o700)
        plane = self._plane = ControlPlane(state)
        stack.callback(shutil.rmtree, state / "etcd", ignore_errors=True)
        stack.callback(plane.stop)
        plane.start_etcd()
        plane.start_api_server()
        admin = self._admin = plane.admin
        addons = [*karpenter.KINDS, *koordinator.KINDS]
        if self._janitor:
            addons += janitor.KINDS
        admin.define(manifests.definition(k.group, k.versions[0], k.name) for k in addons)
        plane.start_controllers()
        admin.create({"kind": "Namespace", "metadata": {"name": janitor.NAMESPACE}})
        admin.create({"kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"})
        reader_role.grant(admin)

        loop = self._loop = Loop(admin)
        stack.callback(loop.stop)
        cloud = self._cloud = Cloud(loop, self.folder / "provider.jsonl", self._reboot_seconds)
        loop.controllers += [cloud, Kubelets(loop, cloud), BurnIns(loop)]
        if self._janitor:
            loop.controllers.append(janitor.Janitor(loop, cloud))
            webhook = stack.enter_context(janitor_webhook.serve_webhook(loop.api, plane.identity))
            stack.callback(webhook.shutdown)
            admin.create(janitor_webhook.configuration(webhook.server_address[1], plane.ca))
        logs = stack.enter_context(serve_logs(loop, plane.ca, plane.identity))
        stack.callback(logs.shutdown)
        self._kubelet_port = logs.server_address[1]
        (state / "provider-token").write_text(secrets.token_urlsafe(24))
        provider = Server(cloud, token_file=str(state / "provider-token"))
        stack.callback(provider.stop)
        metrics = self._start_the_demo(stack, topology) if self._fleet else ""
        loop.controllers += [
            karpenter.Karpenter(loop),
            koordinator.Scheduler(loop),
            Descheduler(loop),
        ]

        plane.write_kubeconfig(self.kubeconfig)
        plane.write_kubeconfig(self.folder / READER_KUBECONFIG, READER)
        reader_role.wait_until_granted(admin)
        self._write_settings(provider.address, metrics)
        if self._fleet:
            self._start_a_runner(stack)

    def _write_settings(self, provider: str, metrics: str) -> None:
        admin = self._admin
        system = until(lambda: admin.get("Namespace", "kube-system"), "the namespace kube-system")
        settings = _SETTINGS.format(
            context=CONTEXT,
            uid=system["metadata"]["uid"],
            address=provider,
            image=manifests.IMAGE,
            prometheus=metrics,
        )
        if self._team_file:
            teams = team.without_clusters(self._team_file)
            settings = team.to_toml(team.laid_over(tomllib.loads(settings), teams))
        self.config.touch(mode=0o600)
        self.config.write_text(settings, "utf-8")

    def _start_a_runner(self, stack: contextlib.ExitStack) -> None:
        kubeconfig = self._plane.write_kubeconfig(self._plane.folder / "runner.kubeconfig", RUNNER)
        cluster = live(stack.enter_context(connect(kubeconfig, config=self.config)))
        thread = threading.Thread(target=Runner(cluster).run, name="sandbox-runner", daemon=True)
        thread.start()
        stack.callback(thread.join, _SECONDS_TO_HAND_OVER)
        stack.callback(cluster.leaving.set)
        until(lambda: runners(cluster), "the runner")

    def _start_the_demo(self, stack: contextlib.ExitStack, topology: Topology) -> str:
        """Returns the settings for its Prometheus."""
        plane = self._plane
        now = utcnow().replace(microsecond=0)
        prometheus = None
        try:
            prometheus = Prometheus(plane.folder, plane.ca, plane.identity)
        except SandboxError as error:  # conda-forge has no build for some platforms.
            print(f"The demo has no metrics. {error}", file=sys.stderr)
        else:
            stack.callback(shutil.rmtree, plane.folder / "prometheus", ignore_errors=True)
            stack.callback(prometheus.stop)
        tell_stories(plane, self._kubelet_port, now, topology)
        write_dumps(self.folder)
        if prometheus is None:
            return ""
        prometheus.wait_until_ready()
        self._loop.controllers.append(series.monitor(self._loop, prometheus, now))
        ca = json.dumps(str(plane.ca), ensure_ascii=False)
        return _PROMETHEUS.format(
            context=CONTEXT, url=prometheus.url, ca=ca, login=prometheus.login
        )
