"""Write a CEL rule and see what it matches as you type."""

from collections.abc import Iterable, Iterator

import yaml

from opskit.cluster.base import Change, Cluster
from opskit.detection import CelDetector, scan
from opskit.errors import InvalidRule
from opskit.model.kinds import NODES
from opskit.support.text import count, name_list
from opskit.widgets.kit.controls import editor, field
from opskit.widgets.kit.elements import Child, Tone, fold, h, notice, row
from opskit.widgets.kit.grid import Grid, node_column
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import SCREEN, Host, Section


class _Matches(Section):
    """Of one expression."""

    loading = "Judging every node…"

    def __init__(self, host: Host, cluster: Cluster, expression: str) -> None:
        super().__init__(host)
        self.expression = expression
        self.grid = Grid(
            "Matches and errors",
            (node_column(), "outcome", "message"),
            height=6,
            empty="No node matches.",
        )
        self._cluster = cluster
        self._tally: Child = None
        self.mistake = ""

    def concerns(self, change: Change) -> bool:
        return change.kind is NODES

    def load(self) -> None:
        try:
            found = scan(self._cluster, [CelDetector(self.expression)])
        except InvalidRule as error:
            self.mistake = str(error)
            return
        errors = found[found["outcome"] == "error"]
        nodes = count(len(self._cluster.require(NODES).all()), "node")
        tally = f"It matches {len(found) - len(errors):,} of {nodes}."
        if len(errors):
            tally += f" It cannot judge {len(errors):,}: {errors['message'].iloc[0]}"
        with SCREEN:
            self._tally = notice(Tone.WARN if len(errors) else Tone.IDLE, tally)
            self.grid.show(found[["node", "outcome", "message"]])

    def draw(self) -> Iterable[Child]:
        if self.mistake:
            return [h("pre", self.mistake, role="alert")]
        return [self._tally, self.grid.draw()]


class WorkbenchPage(Page):
    title = "Rule workbench"
    leads = False
    loading = ""
    cluster: Cluster

    def __init__(
        self, host: Host, cluster: Cluster, expression: str = "node.spec.unschedulable == true"
    ) -> None:
        super().__init__(host)
        self.cluster = cluster
        self._matches = _Matches(host, cluster, expression)
        self._name = "my-rule"

    @property
    def expression(self) -> str:
        return self._matches.expression

    @property
    def grid(self) -> Grid:
        return self._matches.grid

    def edit(self, expression: str) -> None:
        if expression != self.expression:
            self._matches = _Matches(self.host, self.cluster, expression)
            self.host.wake()

    def main_part(self) -> Section | None:
        return next(iter(self.parts()), None)

    def parts(self) -> Iterable[Section]:
        return [self._matches]

    def draw(self) -> Iterator[Child]:
        yield editor("CEL expression", self.expression, self.edit, rows=3)
        yield h("pre.saved", self.expression)
        yield self._matches.view()
        rules = {"version": 1, "rules": [{"name": self._name, "expression": self.expression}]}
        yield fold(
            "file",
            "As a rule file",
            row(field("Name", "name", self._name, on_enter=self._rename, hint="Then Enter")),
            h("pre", yaml.safe_dump(rules, sort_keys=False)),
            h("p.muted.live", self._how_to_keep()),
        )

    def _how_to_keep(self) -> str:
        if files := self.cluster.config.rules:
            return f"Add the rule to {name_list(files)}, and run the notebook again."
        return (
            "These settings name no rule file. Save this as rules.yaml beside opskit.toml, add "
            'rules = ["rules.yaml"] at the top of that, and run the notebook again.'
        )

    def _rename(self, name: str) -> None:
        self._name = name.strip() or self._name
