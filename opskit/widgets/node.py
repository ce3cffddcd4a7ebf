"""One node: its facts, findings, pods and history, and every action."""

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.detection.findings import findings
from opskit.discovery import jobs_on
from opskit.investigation import node_timeline
from opskit.model.node import Node
from opskit.remediation.steps.cordon_marks import cordoned_by
from opskit.support.frames import frame
from opskit.widgets.acting import ActionPanel
from opskit.widgets.elements import Child, field, h, listing, notice, tone_of
from opskit.widgets.grid import Grid
from opskit.widgets.panel import Panel
from opskit.widgets.view import Gesture


class NodeDetail(Panel):
    """With no `node`, it opens on the one whose fault is newest."""

    def __init__(self, cluster: Cluster, node: str = "") -> None:
        super().__init__("Node", cluster)
        self._cluster, self._name = cluster, node
        self._facts = self._view()
        self._pods = Grid("Pods", height=6, empty="No pod is bound to it.")
        self._events = Grid("Timeline (UTC)", height=6, empty="Nothing is on record.")
        self._actions = ActionPanel(cluster)
        self._open(self._facts, self._pods, self._events, self._actions)

    def show(self, node: str) -> None:
        self._name = node
        self._actions.target([])
        self._wake()

    def _controls(self) -> list[Child]:
        name = field("Name", "node", self._name, action="find", hint="A node's name, then Enter")
        return [h(".row", name, data_key="find")]

    def _on_find(self, gesture: Gesture) -> None:
        self.show(gesture.values["node"].strip())

    def _draw(self) -> None:
        cluster = self._cluster
        self._name = self._name or self._most_urgent()
        node = cluster.node(self._name)
        found = findings(cluster, only=[node.name]).table()
        found = found.assign(raw=found["raw"].where(found["raw"] != "", found["message"]))
        running = jobs_on(cluster, node.name).query("state == 'Running'")
        self._facts.show(
            h(".row", *self._chips(node)),
            notice("warn", f"Cordoned by {cordoned_by(node)}." if node.cordoned else ""),
            listing(found[["outcome", "detector", "since", "action", "raw"]])
            or notice("good", "No findings."),
            listing(running[["namespace", "job", "nodes", "gpus", "framework"]]),
        )
        self._pods.show(self._pod_table(node))
        self._events.show(node_timeline(cluster, node.name).drop(columns="node").iloc[::-1])
        self._actions.target([node.name])

    def _most_urgent(self) -> str:
        table = findings(self._cluster).table().query("outcome == 'failed'")
        names = [
            *table.sort_values("since", ascending=False)["node"],
            *(n.name for n in self._cluster.nodes()),
        ]
        return next(iter(names), "")

    def _chips(self, node: Node) -> list[Child]:
        topology = self._cluster.config.topology
        facts = (
            topology.rack(node),
            topology.switch(node),
            node.provider_id,
            node.boot_id and f"boot {node.boot_id}",
        )
        return [
            h(f"span.chip.{tone_of('state', node.state) or 'good'}", node.state),
            h(
                f"span.chip.{'good' if node.gpus == node.gpu_capacity else 'bad'}",
                f"{node.gpus} of {node.gpu_capacity} GPUs",
            ),
            h("span.muted", " · ".join(filter(None, facts))),
        ]

    def _pod_table(self, node: Node) -> pd.DataFrame:
        rows = (
            {
                "pod": pod.key,
                "phase": "Terminating" if pod.terminating else pod.phase,
                "gpus": pod.gpus,
                "exit": str(pod.exit or ""),
                "owner": pod.controller.kind if pod.controller else "none",
                "uid": pod.uid or pod.key,
            }
            for pod in sorted(self._cluster.pods_on(node.name), key=lambda p: (-p.gpus, p.key))
        )
        return frame(rows, "pod phase gpus exit owner uid")
