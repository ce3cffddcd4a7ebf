"""The sandbox as one object: start it, connect to it, stop it."""

import contextlib
import json
import os
import secrets
import shutil
import sys
import threading
from pathlib import Path
from typing import Self
from urllib.parse import parse_qs, urlsplit

from opskit.cluster.base import Cluster
from opskit.cluster.live import connect, live
from opskit.errors import SandboxError
from opskit.provider.server import Server
from opskit.remediation import runners
from opskit.runner.runner import Runner
from opskit.sandbox import manifests
from opskit.sandbox.control_plane import CONTEXT, RUNNER, ControlPlane
from opskit.sandbox.folder import claim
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
    """Real etcd, Kubernetes and Prometheus servers in `folder`. Nothing outlives this process."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        fleet: bool = True,
        janitor: bool = False,
        reboot_seconds: float = 3,
    ) -> None:
        self.folder = Path(folder).resolve()
        self.kubeconfig, self.config = self.folder / "kubeconfig", self.folder / "opskit.toml"
        self._fleet = fleet
        self._janitor = janitor
        self._reboot_seconds = reboot_seconds
        self._stack = contextlib.ExitStack()

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point opskit and kubectl at this sandbox."""
        return {"KUBECONFIG": str(self.kubeconfig), "OPSKIT_CONFIG": str(self.config)}

    def connect(self, writable: bool | None = None) -> Cluster:
        return connect(self.kubeconfig, writable=writable, config=self.config)

    def signals(self, node: str | None = None) -> list[tuple[str, str]]:
        """(method, node) of each reboot and terminate signal that the provider has received."""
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
        if os.name != "posix":
            raise SandboxError("The sandbox runs on Linux and macOS. On Windows, use WSL.")
        with contextlib.ExitStack() as stack:
            stack.enter_context(claim(self.folder))
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def stop(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start(self, stack: contextlib.ExitStack) -> None:
        state = self.folder / "state"
        shutil.rmtree(state, ignore_errors=True)
        state.mkdir(mode=0o700)
        plane = self._plane = ControlPlane(state)
        stack.callback(shutil.rmtree, state / "etcd", ignore_errors=True)
        stack.callback(plane.stop)
        plane.start_etcd()
        plane.start_api_server()
        admin = self._admin = plane.admin
        addons = [*karpenter.KINDS, *koordinator.KINDS, *janitor.KINDS * self._janitor]
        admin.define(manifests.definition(k.group, k.versions[0], k.name) for k in addons)
        plane.start_controllers()
        admin.create({"kind": "Namespace", "metadata": {"name": janitor.NAMESPACE}})
        admin.create({"kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"})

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
        metrics = self._start_the_demo(stack) if self._fleet else ""
        loop.controllers += [
            karpenter.Karpenter(loop),
            koordinator.Scheduler(loop),
            Descheduler(loop),
        ]

        plane.write_kubeconfig(self.kubeconfig)
        system = until(lambda: admin.get("Namespace", "kube-system"), "the namespace kube-system")
        settings = _SETTINGS.format(
            context=CONTEXT,
            uid=system["metadata"]["uid"],
            address=provider.address,
            image=manifests.IMAGE,
            prometheus=metrics,
        )
        self.config.touch(mode=0o600)
        self.config.write_text(settings)
        if self._fleet:
            self._start_a_runner(stack)

    def _start_a_runner(self, stack: contextlib.ExitStack) -> None:
        kubeconfig = self._plane.write_kubeconfig(self._plane.folder / "runner.kubeconfig", RUNNER)
        cluster = live(stack.enter_context(connect(kubeconfig, config=self.config)))
        thread = threading.Thread(target=Runner(cluster).run, name="sandbox-runner", daemon=True)
        thread.start()
        stack.callback(thread.join, _SECONDS_TO_HAND_OVER)
        stack.callback(cluster.leaving.set)
        until(lambda: runners(cluster), "the runner")

    def _start_the_demo(self, stack: contextlib.ExitStack) -> str:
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
        tell_stories(plane, self._kubelet_port, now)
        write_dumps(self.folder)
        if prometheus is None:
            return ""
        prometheus.wait_until_ready()
        self._loop.controllers.append(series.monitor(self._loop, prometheus, now))
        ca = json.dumps(str(plane.ca), ensure_ascii=False)
        return _PROMETHEUS.format(
            context=CONTEXT, url=prometheus.url, ca=ca, login=prometheus.login
        )
