"""A view that shows the progress of the actions that it started."""

import contextlib
from typing import Any

from opskit.cluster.base import Cluster
from opskit.remediation import Running
from opskit.remediation.catalog import Catalog
from opskit.widgets.elements import Element
from opskit.widgets.panel import Panel
from opskit.widgets.plan_cards import progress_card
from opskit.widgets.view import Gesture


class Following(Panel):
    def __init__(self, title: str, cluster: Cluster) -> None:
        super().__init__(title, cluster)
        self._cluster = cluster
        self._catalog = Catalog(cluster.config)
        self._runs: dict[str, Running[Any]] = {}

    def _cards(self) -> list[Element]:
        return [
            progress_card(running, self._catalog.label(running.record.kind), self._cluster)
            for running in reversed(list(self._runs.values()))
        ]

    def _see_through(self, running: Running[Any]) -> None:
        """Returns when the action has ended. Its card shows how."""
        self._runs[running.record.id], self._busy = running, ""
        self._wake()
        with contextlib.suppress(Exception):
            running.wait()

    def _on_cancel(self, gesture: Gesture) -> None:
        self._runs[gesture.argument].cancel()

    def _on_dismiss(self, gesture: Gesture) -> None:
        self._runs.pop(gesture.argument, None)
