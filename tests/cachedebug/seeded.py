"""Small clusters made from a seed, in which every filter of the scheduler has work to do."""

import random
from dataclasses import dataclass

from opskit.sandbox import manifests as m

GANG = "gang"
GANG_SIZE = 10
RUNTIME = "with-overhead"
GATE = [{"name": "example.com/wait"}]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
RDMA, MIG = "rdma/hca", "nvidia.com/mig-1g.10gb"
STATE_TAINTS = {"False": "not-ready", "Unknown": "unreachable"}


@dataclass
class Seeded:
    nodes: list[dict]
    others: list[dict]
    """Pods that are bound, finished or nominated."""
    gang: list[dict]
    """All gated, so that they can be explained before the scheduler sees them."""
    order_matters: bool
    """How many are placed depends on where the scheduler's scores send the first."""


def seeded(seed, namespace, elsewhere):
    dice = _Dice(seed)
    # Where resources are tight, few pods come as far as the rules among pods.
    is_roomy = seed % 3 != 0
    nodes = [dice.node(f"s{seed}-n{number}", is_roomy) for number in range(dice.randint(3, 6))]
    names = [node["metadata"]["name"] for node in nodes]
    others = [
        dice.other(f"{dice.choice([namespace] * 3 + [elsewhere])}/s{seed}-o{n}", dice.choice(names))
        for n in range(dice.randint(2, 9))
    ]
    _keep_ports_apart(others)
    spec = dice.gang_spec(names, elsewhere)
    labels = {"app": GANG, "tier": dice.choice("ab")}
    gang = [
        m.pod(f"{namespace}/s{seed}-g{n}", spec=spec, labels=labels, annotations={m.SCRIPTED: ""})
        for n in range(GANG_SIZE)
    ]
    affinity = spec["affinity"]
    rules = len(spec["topologySpreadConstraints"]) + ("podAntiAffinity" in affinity)
    return Seeded(nodes, others, gang, "podAffinity" in affinity or rules > 1)


def _keep_ports_apart(pods):
    """As a kubelet would. If two held one port, the scheduler would free it when either ended."""
    taken = set()
    for pod in pods:
        spec = pod["spec"]
        node = spec["nodeName"] or pod["status"]["nominatedNodeName"]
        for container in (*spec["containers"], *spec["initContainers"]):
            if node in taken:
                container.pop("ports", None)
            elif "ports" in container:
                taken.add(node)


class _Dice(random.Random):
    def chance(self, percent):
        return self.random() * 100 < percent

    def some(self, percent, choices):
        """Of each key's values, one or none."""
        return {key: self.choice(values) for key, values in choices.items() if self.chance(percent)}

    def node(self, name, is_roomy):
        labels = self.some(92, {"zone": "xyz", "pool": "aab", "generation": "789"})
        made = m.node(name, labels)
        amounts = {
            m.GPU: self.choice("024888"),
            "cpu": self.choice(["3500m", "8", "32"]),
            "memory": self.choice(["12Gi", "30G", "128Gi"]),
            "pods": self.choice(["2", "4", "6", "110"]),
            "ephemeral-storage": self.choice(["15Gi", "1Ti"]),
        } | self.some(75, {RDMA: "148", MIG: "27", "hugepages-2Mi": ["1Gi", "8Gi"]})
        if is_roomy:
            amounts |= self.some(85, _PLENTY)
        ready = self.choice(list(STATE_TAINTS)) if self.chance(8) else "True"
        made["status"] |= {"capacity": amounts | {m.GPU: "8"}, "allocatable": amounts}
        made["status"]["conditions"] = [m.condition("Ready", ready)]
        made["spec"]["unschedulable"] = self.chance(8)
        if self.chance(25):
            effect = self.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
            made["spec"]["taints"] = [{"key": "team", "value": self.choice("ab"), "effect": effect}]
        return made

    def container(self, name, devices):
        limits = devices | self.some(12, {RDMA: "12", "hugepages-2Mi": ["512Mi", "2Gi"]})
        requests = {"cpu": self.choice(["100m", "0.5005", "1", "3"])}
        requests |= self.some(45, {"memory": ["1Gi", "5e9"], "ephemeral-storage": ["1Gi", "8Gi"]})
        made = {"name": name, "image": m.IMAGE}
        made["resources"] = {"limits": limits, "requests": requests}
        if self.chance(25):
            address = self.some(40, {"protocol": ["UDP"], "hostIP": ["10.0.0.1", "10.0.0.2"]})
            made["ports"] = [{"containerPort": 80, "hostPort": 8000, **address}]
        return made

    def spec(self, gpus):
        devices = {MIG: "2"} if self.chance(10) else {m.GPU: self.choice(gpus)}
        spec = {"containers": [self.container("main", devices)], "initContainers": []}
        for number in range(self.choice([0, 0, 0, 1, 2])):
            init = self.container(f"init-{number}", self.some(25, {m.GPU: "12"}))
            spec["initContainers"].append(init | self.some(50, {"restartPolicy": ["Always"]}))
        parts = (*spec["containers"], *spec["initContainers"])
        if self.chance(15) and not any("hugepages-2Mi" in str(part) for part in parts):
            spec["resources"] = {"requests": {"cpu": "10"}}
        return spec | self.some(15, {"runtimeClassName": [RUNTIME]})

    def term(self, *apps):
        selector = {"matchLabels": {"app": self.choice(apps)}}
        term = {"labelSelector": selector, "topologyKey": self.choice([HOST, "zone"])}
        return term | self.some(25, {"namespaceSelector": [{}, {"matchLabels": {"team": "b"}}]})

    def other(self, key, node):
        labels = {"app": self.choice(["db", "web"]), "tier": self.choice("ab")}
        made = m.pod(key, node, spec=self.spec("00124"), labels=labels)
        made["metadata"]["annotations"] = {m.SCRIPTED: ""}
        if self.chance(10):
            made["status"] = {"phase": self.choice(["Succeeded", "Failed"])}
        elif self.chance(10):
            made["metadata"]["labels"] = {}
            made["spec"] |= {"nodeName": "", "schedulingGates": GATE}
            made["status"] = {"nominatedNodeName": node}
        elif self.chance(10):
            made["spec"]["affinity"] = {"podAntiAffinity": {REQUIRED: [self.term(GANG, "web")]}}
        return made

    def gang_spec(self, names, elsewhere):
        spec = self.spec("0112248") | {"schedulingGates": GATE}
        spec["nodeSelector"] = self.some(15, {"pool": "ab"})
        spec["tolerations"] = [each for each in _TOLERATIONS if self.chance(12)]
        affinity = spec["affinity"] = {}
        if self.chance(25):
            terms = [self.node_term(names) for _ in range(self.randint(1, 2))]
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if self.chance(15):
            affinity["podAffinity"] = {REQUIRED: [self.term(GANG, "db")]}
        if self.chance(20):
            term = self.term(GANG, "db") | self.some(20, {"namespaces": [[elsewhere]]})
            affinity["podAntiAffinity"] = {REQUIRED: [term]}
        keys = [key for key in (HOST, "zone") if self.chance(15)]
        spec["topologySpreadConstraints"] = [self.spread(key) for key in keys]
        return spec

    def node_term(self, names):
        operator = self.choice(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        if self.chance(20):
            by_name = {"key": "metadata.name", "operator": "NotIn", "values": [self.choice(names)]}
            return {"matchFields": [by_name]}
        values = [] if "Exist" in operator else [self.choice("789")]
        return {"matchExpressions": [{"key": "generation", "operator": operator, "values": values}]}

    def spread(self, key):
        apps = self.choice([[GANG], [GANG, "web"], ["db"]])
        selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}
        constraint = {"topologyKey": key, "maxSkew": self.randint(1, 2), "labelSelector": selector}
        if self.chance(10):
            return constraint | {"whenUnsatisfiable": "ScheduleAnyway"}
        options = {
            "minDomains": [3, 5],
            "nodeAffinityPolicy": ["Ignore"],
            "nodeTaintsPolicy": ["Honor"],
            "matchLabelKeys": [["tier"]],
        }
        return constraint | {"whenUnsatisfiable": "DoNotSchedule"} | self.some(30, options)


_PLENTY = {
    m.GPU: ["8"],
    MIG: ["7"],
    RDMA: ["8"],
    "cpu": ["64"],
    "memory": ["512Gi"],
    "pods": ["110"],
    "ephemeral-storage": ["1Ti"],
    "hugepages-2Mi": ["16Gi"],
}
_TOLERATIONS = (
    {"key": "team", "operator": "Exists"},
    {"key": "team", "value": "a", "effect": "NoSchedule"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
    {"key": "node.kubernetes.io/not-ready", "operator": "Exists"},
    {"operator": "Exists", "effect": "NoSchedule"},
)
