"""Which cluster this is, what you may do there, and what it has installed."""

from collections.abc import Iterator

from opskit.cli.doctor.lines import ABSENT, FAILED, OK, WARNING, Line, tried
from opskit.cluster.live import LiveCluster
from opskit.errors import ApiError
from opskit.kube.transport import without_advice
from opskit.model import kinds
from opskit.remediation.checks import connection, permissions
from opskit.remediation.engine.draft import Need, needs
from opskit.remediation.engine.outages import is_outage
from opskit.remediation.routes.csp import provider

_ADD_ONS = (
    kinds.REBOOT_NODES,
    kinds.NVCRE_JOBS,
    kinds.NODE_CLAIMS,
    kinds.RESERVATIONS,
    kinds.RESOURCE_SLICES,
)


def basics(cluster: LiveCluster, namespace: str) -> Iterator[Line]:
    """If one of these fails, no action of any kind can run."""
    yield "connection", OK, f"{cluster.context} at {cluster.server}"
    if cluster.identity == "unknown":
        yield "identity", WARNING, "Journals will name no user. That needs Kubernetes 1.28."
    else:
        yield "identity", OK, cluster.identity
    yield "cluster", *_is_pinned(cluster)
    reading = [
        *needs("list watch", kinds.NODES),
        *needs("list watch", kinds.PODS, namespace),
        *needs("list watch", kinds.EVENTS, namespace),
        *needs("list watch", kinds.CONFIG_MAPS, cluster.lock_namespace),
    ]
    yield _rights(cluster, "reader", reading, WARNING)
    acting = permissions.to_lock_and_cordon(cluster.lock_namespace)
    rights = _rights(cluster, "operator", acting, FAILED if cluster.writable else WARNING)
    yield rights
    yield "writing", *_may_write(cluster, has_the_rights=rights[1] == OK)


def _is_pinned(cluster: LiveCluster) -> tuple[str, str]:
    binding = cluster.binding
    here = binding.identity()
    if why := binding.mismatch(here):
        return FAILED, why
    if binding.is_pinned(here):
        return OK, f"UID {here.uid}, as the settings expect"
    if not here.uid:
        unknown = "Its UID is unknown: you may not read the namespace kube-system."
        return WARNING if cluster.writable else OK, unknown
    if not cluster.writable:
        return OK, f"Before you allow writes, {binding.how_to_pin(here)}."
    risk = "Another cluster may have the same context name"
    return WARNING, f"{risk}, so {binding.how_to_pin(here)}."


def _rights(cluster: LiveCluster, role: str, wanted: list[Need], otherwise: str) -> Line:
    check = f"{role} rights"
    missing = permissions.lacking(cluster.api, wanted)
    if not missing:
        return check, OK, "All there"
    locks = cluster.lock_namespace
    fix = f"You may not: {'; '.join(map(str, missing))}. Ask for the opskit-{role} role."
    if all(need.namespace == locks for need in missing):
        fix += f" If you have it, set `lockNamespace` in deploy/kustomization.yaml to {locks}."
    return check, otherwise, fix


def _may_write(cluster: LiveCluster, has_the_rights: bool) -> tuple[str, str]:
    for blocker in connection.may_write(cluster):
        return FAILED if cluster.writable else OK, blocker.message
    if not has_the_rights:
        return WARNING, f"The settings allow it; locks go in {cluster.lock_namespace}."
    try:
        connection.try_journal_and_lock(cluster)
    except ApiError as error:
        if is_outage(error):
            raise
        refused = f"A journal or a lock would be refused: {without_advice(error)}"
        return FAILED, f"{refused} Check the role, and the quotas and policies of that namespace."
    return OK, f"Allowed; locks go in {cluster.lock_namespace}."


def add_ons(cluster: LiveCluster) -> Iterator[Line]:
    api = cluster.api
    for kind in _ADD_ONS:
        served = api.serves(kind) or (kind is kinds.NODE_CLAIMS and api.serves(kinds.MACHINES))
        yield (kind.addon, OK, "Installed") if served else (kind.addon, ABSENT, "Optional")
    rules = kinds.DEVICE_TAINT_RULES
    if api.serves(rules) and permissions.lacking(api, needs("list watch", rules)):
        fix = "You may not read them, so their taints do not show. Update the opskit-reader role."
        yield "DeviceTaintRules", WARNING, fix


def provider_line(cluster: LiveCluster) -> Line:
    def reach() -> str:
        with provider(cluster, cluster.config.timeouts.request) as client:
            client.check()
            return f"{client.address} answers, and does not reject the token."

    return tried("provider", reach, WARNING if cluster.settings.csp else ABSENT)
