"""Settings from `opskit.toml`."""

import math
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import platformdirs
from msgspec import Meta, field
from msgspec.structs import replace

from opskit.errors import InvalidInput
from opskit.model.matchers import parse_matchers
from opskit.model.node import Node
from opskit.model.selectors import parse_selector
from opskit.support.strict import Strict, convert, paste_damage, read_text, require_version

FORMAT = 1
_STORE_URL = re.compile(r"(?i)https?://[^\s/?#]+(/[^\s?#]*)?")
Seconds = Annotated[float, Meta(gt=0, le=7 * 86400)]
Days = Annotated[float, Meta(gt=0, le=92)]
Budget = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^(100|[1-9]?[0-9])%$")]


class Csp(Strict, frozen=True):
    """How to reach the CSP provider of one cluster."""

    address: str
    ca_file: str = ""
    server_name: str = ""
    token_file: str = ""
    tls: bool | None = None
    """Unset means TLS, except on loopback with no `ca_file`."""


class Prometheus(Strict, frozen=True):
    """How to reach the store that has one cluster's metrics."""

    url: str
    token_file: str = ""
    ca_file: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    matchers: dict[str, str] | str | tuple[str, ...] = ()
    """They pick this cluster out of a store that has several."""
    timeout: Seconds = 4.5
    """That one answer waits, over all of its queries."""

    def __repr__(self) -> str:
        return "Prometheus(...)"  # Its URL and its headers may hold a password.


class Webhook(Strict, frozen=True):
    """Where to tell people what is being done to one cluster."""

    url_file: str
    """The URL is a secret, and settings are shared."""
    format: Literal["slack", "json"] = "slack"
    ca_file: str = ""
    name: str = ""
    """What messages call the cluster, if not by its context."""


_WithFiles = TypeVar("_WithFiles", Csp, Prometheus)


class ContextSettings(Strict, frozen=True):
    """Settings that must never carry over from one cluster to another."""

    writable: bool = False
    server: str = ""
    lock_namespace: str = ""
    route: Literal["auto", "csp", "janitor"] = "auto"
    csp: Csp | None = None
    cluster_uid: str = ""
    """The UID of the namespace `kube-system`."""
    prometheus: Prometheus | None = None
    cases: str = ""
    """The folder that `opskit record` writes."""
    webhook: Webhook | None = None
    alert_labels: dict[str, str] = field(default_factory=dict)
    """Those that this cluster's alerts have, where one Alertmanager serves several."""


class Timeouts(Strict, frozen=True):
    request: Seconds = 30
    watch: Seconds = 30
    poll: Seconds = 5
    lease: Seconds = 60
    api_outage: Seconds = 300
    drain: Seconds = 900
    signal: Seconds = 300
    reboot: Seconds = 1800
    terminate: Seconds = 1800
    manual: Seconds = 4 * 3600
    gpu_services: Seconds = 600
    gpu_reset: Seconds = 600
    janitor_pickup: Seconds = 120
    fault_clear: Seconds = 300
    reserve: Seconds = 120
    replacement: Seconds = 900
    hold: Annotated[float, Meta(ge=1, le=7 * 86400)] = 2 * 3600
    soak: Annotated[float, Meta(ge=0)] = 30
    jobs: Seconds = 24 * 3600
    claim: Seconds = 900


class Guards(Strict, frozen=True):
    exclude: tuple[str, ...] = ()
    fleet_budget: Budget = "10%"
    rack_budget: Budget = "25%"


def allowance(budget: int | str, total: int) -> int:
    """Percentages round up, so that a small fleet can still repair one node."""
    return budget if isinstance(budget, int) else math.ceil(total * int(budget[:-1]) / 100)


class Approval(Strict, frozen=True):
    """What a second person has to approve."""

    kinds: tuple[str, ...] = ()
    above_nodes: Annotated[int, Meta(ge=0)] | None = None
    above_gpus: Annotated[int, Meta(ge=0)] | None = None
    wait: Seconds = 24 * 3600
    """How long a request stays open."""
    valid_for: Seconds = 3600


class BurnIn(Strict, frozen=True):
    """One test of a node. `dcgm` and `nccl` come with a template."""

    image: str = ""
    template: str = ""
    timeout: Seconds = 3600
    env: dict[str, str | int | float] = field(default_factory=dict)


class GpuReset(Strict, frozen=True):
    image: str = ""
    template: str = ""
    services: dict[str, str] = field(
        default_factory=lambda: {
            "nvidia.com/gpu.deploy.device-plugin": "nvidia-device-plugin-daemonset",
            "nvidia.com/gpu.deploy.dcgm": "nvidia-dcgm",
            "nvidia.com/gpu.deploy.dcgm-exporter": "nvidia-dcgm-exporter",
            "nvidia.com/gpu.deploy.gpu-feature-discovery": "gpu-feature-discovery",
            "nvidia.com/gpu.deploy.dcgm-dra": "nvidia-dcgm-dra",
            "nvidia.com/gpu.deploy.dcgm-exporter-dra": "nvidia-dcgm-exporter-dra",
            "nvidia.com/gpu.deploy.client": "",
        }
    )
    """Each GPU Operator switch (a node label), and the `app` label of the pods that it stops."""


class Reservations(Strict, frozen=True):
    schedulers: tuple[str, ...] = ("koord-scheduler",)
    """The scheduler names that Koordinator answers to."""


class Topology(Strict, frozen=True):
    """Node labels, tried in order."""

    rack_labels: tuple[str, ...] = (
        "topology.kubernetes.io/rack",
        "nvidia.com/gpu.clique",
        "cloud.google.com/gce-topology-subblock",
        "oci.oraclecloud.com/host.rack_id",
        "ds.coreweave.com/nvlink.domain",
        "accelerator.topograph.run/domain",
        "topology.k8s.aws/ultraserver-id",
    )
    switch_labels: tuple[str, ...] = (
        "fabric.topograph.run/tier-0",
        "topology.k8s.aws/network-node-layer-4",
        "topology.k8s.aws/network-node-layer-3",
        "cloud.google.com/gce-topology-block",
        "oci.oraclecloud.com/host.network_block_id",
    )

    def rack(self, node: Node | None) -> str:
        return _first_label(node, self.rack_labels)

    def switch(self, node: Node | None) -> str:
        return _first_label(node, self.switch_labels)


def _first_label(node: Node | None, keys: tuple[str, ...]) -> str:
    labels = node.labels if node else {}
    return next((labels[key] for key in keys if labels.get(key)), "")


class Framework(Strict, frozen=True):
    """How one framework marks its pods. Each list holds label or annotation keys, best first."""

    framework: str
    name: tuple[str, ...]
    marker: tuple[str, ...] = ()
    """When given, a pod must also carry one of these `key=value` pairs, or have such an owner."""
    group: tuple[str, ...] = ()
    owner: tuple[str, ...] = ()
    """As `Kind.group`. The owner's UID tells apart two runs that share a name."""
    uid: tuple[str, ...] = ()
    attempt: tuple[str, ...] = ()
    role: tuple[str, ...] = ()
    replica: tuple[str, ...] = ()
    index: tuple[str, ...] = ()
    size: tuple[str, ...] = ()
    rank: Literal["index", "after-master", "none"] = "index"
    restarts: tuple[str, ...] = ()
    """A count of the whole job's restarts, from 0."""


class Evidence(Strict, frozen=True):
    """What a site adds to verdicts. Code is named as `module:attribute`."""

    signatures: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    detectors: tuple[str, ...] = ()
    lookback_days: Days = 7
    """How far back a job is looked for, in Prometheus and among case files."""
    offender_days: Days = 28


class Alerts(Strict, frozen=True):
    """How `opskit triage` reads an alert. Of each list of labels, the first that it has counts."""

    # A scrape that sets `namespace` and `pod` itself moves the series' own to `exported_`.
    namespace_labels: tuple[str, ...] = ("exported_namespace", "namespace")
    job_labels: tuple[str, ...] = ("job_name", "exported_pod", "pod")
    node_labels: tuple[str, ...] = (
        "exported_node",
        "node",
        "Hostname",
        "hostname",
        "nodename",
        "kubernetes_node",
    )
    job_runbook: str = ""
    node_runbook: str = ""


class Config(Strict, frozen=True):
    version: int = FORMAT
    rules: tuple[str, ...] = ()
    jobs: tuple[Framework, ...] = ()
    contexts: dict[str, ContextSettings] = field(default_factory=dict)
    topology: Topology = Topology()
    guards: Guards = Guards()
    timeouts: Timeouts = Timeouts()
    gpu_reset: GpuReset = GpuReset()
    reservations: Reservations = Reservations()
    evidence: Evidence = Evidence()
    actions: tuple[str, ...] = ()
    """A team's own kinds of action, as `module:attribute`."""
    approval: Approval = Approval()
    burn_in: dict[str, BurnIn] = field(default_factory=dict)
    alerts: Alerts = Alerts()


def find_config() -> Path | None:
    if named := os.environ.get("OPSKIT_CONFIG"):
        return Path(named).expanduser()
    folders = [Path.cwd(), *Path.cwd().parents, platformdirs.user_config_path("opskit")]
    return next((f / "opskit.toml" for f in folders if (f / "opskit.toml").is_file()), None)


def read_toml(path: Path) -> dict[str, object]:
    text = read_text(path)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:  # A number too long to read is a bare ValueError.
        place = re.search(r"at line (\d+)", str(error))
        damage = place and paste_damage(text.split("\n")[int(place[1]) - 1])
        problem = f"{damage} ({place[0]})" if place and damage else error
        raise InvalidInput(f"{path} is not valid TOML: {problem}. Correct it and retry.") from None
    return require_version(document, FORMAT, path)


def relative_to_file(path: Path, name: str) -> str:
    """A file that a settings file names, which is relative to that file."""
    return str(path.resolve().parent / Path(name).expanduser()) if name else ""


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    found = Path(path).expanduser() if path else find_config()
    if found is None:
        return Config()
    config = convert(read_toml(found), Config, found)
    for selector in config.guards.exclude:
        try:
            parse_selector(selector)
        except InvalidInput as error:
            raise InvalidInput(f"{found}: in `guards.exclude`: {error}") from None
    for name, context in config.contexts.items():
        try:
            _check_prometheus(context.prometheus)
        except InvalidInput as error:
            raise InvalidInput(f"{found}: in `contexts.{name}.prometheus`: {error}") from None
        if context.webhook and "://" in context.webhook.url_file:
            raise InvalidInput(
                f"{found}: `contexts.{name}.webhook.url_file` must name a file that holds the URL. "
                "The URL is a secret, so take it out of the settings."
            )
    signatures = tuple(relative_to_file(found, name) for name in config.evidence.signatures)
    return replace(
        config,
        alerts=replace(
            config.alerts,
            job_runbook=relative_to_file(found, config.alerts.job_runbook),
            node_runbook=relative_to_file(found, config.alerts.node_runbook),
        ),
        evidence=replace(config.evidence, signatures=signatures),
        rules=tuple(relative_to_file(found, name) for name in config.rules),
        gpu_reset=replace(
            config.gpu_reset, template=relative_to_file(found, config.gpu_reset.template)
        ),
        burn_in={
            name: replace(test, template=relative_to_file(found, test.template))
            for name, test in config.burn_in.items()
        },
        contexts={name: _anchored(found, context) for name, context in config.contexts.items()},
    )


def _check_prometheus(store: Prometheus | None) -> None:
    """No message quotes the URL or a header's value, since either may hold a password."""
    if store is None:
        return
    if not _STORE_URL.fullmatch(store.url.strip()):
        raise InvalidInput(
            "`url` must begin with http:// or https://, and have no ? or #. Give what comes before "
            "/api/v1, such as https://prometheus.example.com:9090."
        )
    for name, value in store.headers.items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            raise InvalidInput(f"the header {name!r} must be plain ASCII, on one line. Correct it.")
    parse_matchers(store.matchers)


def _anchored(path: Path, context: ContextSettings) -> ContextSettings:
    def with_files(section: _WithFiles) -> _WithFiles:
        ca_file = relative_to_file(path, section.ca_file)
        token_file = relative_to_file(path, section.token_file)
        return replace(section, ca_file=ca_file, token_file=token_file)

    hook = context.webhook
    return replace(
        context,
        webhook=hook
        and replace(
            hook,
            url_file=relative_to_file(path, hook.url_file),
            ca_file=relative_to_file(path, hook.ca_file),
        ),
        csp=context.csp and with_files(context.csp),
        prometheus=context.prometheus and with_files(context.prometheus),
        cases=relative_to_file(path, context.cases),
    )


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"localhost|\[?::1\]?|127(\.\d{1,3}){3}", host))
