"""Karpenter's rack: claims that are healthy, drifted, near expiry, doubled and without a node."""

from datetime import datetime, timedelta

from opskit.model.claims import FINALIZER, NODE_POOL
from opskit.model.decoding import Json
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import Admin
from opskit.sandbox.stories.fleet import name

_POOL = "h100"


def claim(machine: str, conditions: list[Json], expire_after: str = "720h") -> Json:
    spec = {
        "nodeClassRef": {"group": "sandbox.opskit.dev", "kind": "NodeClass", "name": "default"},
        "requirements": [{"key": "pool", "operator": "In", "values": ["elastic"]}],
        "expireAfter": expire_after,
    }
    registered = any((c["type"], c["status"]) == ("Registered", "True") for c in conditions)
    meta = m.metadata(f"{_POOL}-{machine}", labels={NODE_POOL: _POOL}, finalizers=[FINALIZER])
    status = {"providerID": f"sandbox:///{machine}", "conditions": conditions}
    status |= {"nodeName": machine} if registered else {}
    return {"kind": "NodeClaim", "metadata": meta, "spec": spec, "status": status}


def provision(admin: Admin, now: datetime) -> None:
    def stages(number: int) -> list[Json]:
        # The server sets a claim's creation time, so its first stage cannot be backdated.
        seconds = {
            "Launched": 0,
            "Registered": 70 + number * 7 % 40,
            "Initialized": 200 + number * 37 % 160,
        }
        began = now - timedelta(hours=5)
        return [
            m.condition(s, "True", since=began + timedelta(seconds=n)) for s, n in seconds.items()
        ]

    # This is why the drifted claim stays as it is.
    budgets = [{"nodes": "20%"}, {"nodes": "0", "reasons": ["Drifted"]}]
    spec = {"weight": 10, "disruption": {"budgets": budgets}}
    admin.create({"kind": "NodePool", "metadata": m.metadata(_POOL), "spec": spec})
    for number in range(56, 64):
        admin.patch("Node", name(number), {"metadata": {"labels": {NODE_POOL: _POOL}}})
    conditions = {number: stages(number) for number in range(56, 63)}
    conditions[58].append(m.condition("Drifted", "True", "NodeClassDrift"))
    admin.create_all(
        claim(name(number), each, "6h" if number == 59 else "720h")
        for number, each in conditions.items()
    )
    lost = m.condition("Registered", "Unknown", "NodeNotFound", "Node not registered with cluster")
    admin.create(claim("lost", [stages(0)[0], lost]))
