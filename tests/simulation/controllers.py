"""What kube-controller-manager does in the sandbox, as far as actions depend on it."""

import msgspec

from opskit.kube.api import Api
from opskit.model.decoding import decode
from opskit.model.kinds import DAEMON_SETS, NODES, PDBS, PODS
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import Admin, key_of

_OWNERS = {"ConfigMap": "configmaps", "Job": "jobs", "RebootNode": "rebootnodes"}
_OWNERS |= {"TerminateNode": "terminatenodes", "GPUReset": "gpuresets"}


class Loop:
    """Takes the place of the sandbox's, so that its simulated controllers run here unchanged."""

    def __init__(self, server, transport):
        self.server, self.api, self.admin = server, Api(transport, writable=True), Admin(transport)
        self._decoded, self._lists = {}, {}
        server.listeners.append(lambda plural, *_: self._lists.pop(plural, None))

    def all(self, kind):
        if kind.plural not in self._lists:
            stored = self.server.all(kind.plural)
            self._lists[kind.plural] = [self._record(kind, each) for each in stored]
        return self._lists[kind.plural]

    def get(self, kind, key):
        namespace, _, name = key.rpartition("/")
        stored = self.server.get(kind.plural, name, namespace)
        return stored and self._record(kind, stored)

    def _record(self, kind, stored):
        uid = stored["metadata"]["uid"]
        if self._decoded.get(uid, (None,))[0] is not stored:
            self._decoded[uid] = stored, decode(kind.record, msgspec.json.encode(stored))
        return self._decoded[uid][1]


class ControllerManager:
    def __init__(self, loop):
        self._loop, self._server, self._admin = loop, loop.server, loop.admin

    def __call__(self):
        self._replica_sets()
        self._daemon_sets()
        self._jobs()
        self._budgets()
        self._collect_garbage()

    def _pods_of(self, owner):
        uid = owner["metadata"]["uid"]
        return [p for p in self._loop.all(PODS) if p.controller and p.controller.uid == uid]

    def add_pod(self, owner, **spec):
        template, meta = owner["spec"]["template"], owner["metadata"]
        ours = {"generateName": f"{meta['name']}-", "namespace": meta["namespace"]}
        metadata = template.get("metadata", {}) | ours | {"ownerReferences": [m.owner(owner)]}
        self._admin.create({"kind": "Pod", "metadata": metadata, "spec": template["spec"] | spec})

    def _replica_sets(self):
        for each in self._server.all("replicasets"):
            alive = [pod for pod in self._pods_of(each) if not pod.terminating]
            for _ in range(each["spec"]["replicas"] - len(alive)):
                self.add_pod(each)

    def _daemon_sets(self):
        for each in self._server.all(DAEMON_SETS.plural):
            selector = each["spec"]["template"]["spec"]["nodeSelector"].items()
            wanted = {n.name for n in self._loop.all(NODES) if selector <= n.labels.items()}
            pods = self._pods_of(each)
            for node in sorted(wanted - {pod.node_name for pod in pods}):
                self.add_pod(each, nodeName=node)
            for pod in pods:
                if pod.node_name not in wanted and not pod.terminating:
                    self._loop.api.delete(PODS, pod)

    def _jobs(self):
        for job in self._server.all("jobs"):
            pods = self._pods_of(job)
            if "status" in job:
                continue
            if not pods:
                self.add_pod(job)
            elif pods[0].finished:
                end = m.condition("Complete" if pods[0].phase == "Succeeded" else "Failed", "True")
                self._admin.set_status("Job", key_of(job), {"conditions": [end]})

    def _budgets(self):
        for budget in self._loop.all(PDBS):
            pods = [pod for pod in self._loop.all(PODS) if budget.covers(pod)]
            healthy = sum(pod.ready and not pod.terminating for pod in pods)
            stored = self._server.get(PDBS.plural, budget.name, budget.namespace)
            desired = stored["spec"]["minAvailable"]
            status = {
                "currentHealthy": healthy,
                "desiredHealthy": desired,
                "expectedPods": len(pods),
                "disruptionsAllowed": max(0, healthy - desired),
            }
            if stored.get("status") != status:
                self._admin.set_status("PodDisruptionBudget", budget.key, status)

    def _collect_garbage(self):
        for kind in ("Lease", "Pod"):
            for each in self._server.all(f"{kind.lower()}s"):
                if self._is_orphan(each):
                    self._admin.delete(kind, key_of(each))

    def _is_orphan(self, found):
        if (node := found.get("spec", {}).get("nodeName")) and not self._server.get("nodes", node):
            return True
        for owner in found["metadata"].get("ownerReferences", ()):
            if plural := _OWNERS.get(owner["kind"]):
                spaces = (found["metadata"].get("namespace", ""), "")
                named = filter(None, (self._server.get(plural, owner["name"], ns) for ns in spaces))
                return all(each["metadata"]["uid"] != owner["uid"] for each in named)
        return False
