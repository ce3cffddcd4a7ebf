"""The RBAC permissions that an action needs, checked before it starts and not halfway."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from opskit.kube.api import Api
from opskit.model import kinds
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.draft import Need, needs


def to_lock_and_cordon(namespace: str) -> list[Need]:
    return [
        *needs("get list patch", kinds.NODES),
        *needs("list", kinds.PODS),
        *needs("get list create patch delete", kinds.CONFIG_MAPS, namespace),
        *needs("get list create patch delete", kinds.LEASES, namespace),
    ]


def to_evict(api: Api, namespaces: Collection[str]) -> list[Need]:
    rights = [Need("get", kinds.DAEMON_SETS)]
    for namespace in namespaces:
        rights += [
            Need("create", kinds.PODS, namespace, "eviction"),
            Need("list", kinds.PDBS, namespace),
        ]
    if namespaces and api.serves(kinds.MIGRATION_JOBS):
        rights.append(Need("list", kinds.MIGRATION_JOBS))
    return rights


def lacking(api: Api, wanted: Collection[Need]) -> list[Need]:
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda need: api.allows(*need), wanted)
        return [need for need, allowed in zip(wanted, answers, strict=True) if not allowed]


def missing_permissions(api: Api, user: str, wanted: Collection[Need]) -> Iterator[Blocker]:
    if missing := lacking(api, wanted):
        listed = "; ".join(map(str, missing))
        yield Blocker(Code.RBAC, f"{user} may not: {listed}. Ask for the opskit-operator role.")
