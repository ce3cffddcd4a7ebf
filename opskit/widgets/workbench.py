"""Write a CEL rule and see what it matches as you type."""

import yaml

from opskit.cluster.base import Cluster
from opskit.detection import CelDetector, scan
from opskit.errors import InvalidRule
from opskit.support.text import count
from opskit.widgets.elements import Child, h, notice
from opskit.widgets.grid import Grid
from opskit.widgets.table import Selecting
from opskit.widgets.view import Gesture


class RuleWorkbench(Selecting):
    def __init__(
        self, cluster: Cluster, expression: str = "node.spec.unschedulable == true"
    ) -> None:
        super().__init__("Rule workbench", cluster)
        self._cluster, self._first, self.expression = cluster, expression, expression
        self._result = self._view()
        self._grid = Grid("Matches and errors", height=6, empty="No node matches.")
        self._open(self._result, self._grid)

    def _controls(self) -> list[Child]:
        editor = h(
            "textarea",
            self._first,
            name="expression",
            rows="3",
            spellcheck="false",
            aria_label="CEL expression",
            data_action="edit",
            data_on="input",
            data_key="editor",
        )
        return [editor]

    def _on_edit(self, gesture: Gesture) -> None:
        self.expression = gesture.values["expression"]

    def _draw(self) -> None:
        expression, problem = self.expression, ""
        try:
            found = scan(self._cluster, [CelDetector(expression)])
        except InvalidRule as error:
            found, problem = scan(self._cluster, []), str(error)
        self._grid.show(found[["node", "outcome", "message"]])
        self._grid.layout.display = "none" if problem else None
        if problem:
            return self._result.show(h("pre", problem, role="alert"))
        errors = int((found["outcome"] == "error").sum())
        tally = (
            f"It matches {len(found) - errors:,} of {count(len(self._cluster.nodes()), 'node')}."
        )
        pack = {"version": 1, "rules": [{"name": "my-rule", "expression": expression}]}
        return self._result.show(
            notice(
                "warn" if errors else "good", tally + f" It cannot judge {errors:,}." * bool(errors)
            ),
            h(
                "details",
                h("summary", "As a rule file"),
                h("pre", yaml.safe_dump(pack, sort_keys=False)),
            ),
        )
