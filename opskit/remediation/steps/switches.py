"""Labels and annotations that an action sets for a while.

The earlier values go on the Node in the same write. They then outlast the action, as a drain's
protection must, and they can be restored even if its journal is lost.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import msgspec

from opskit.model.decoding import Json
from opskit.model.node import Node


@dataclass(frozen=True)
class Switches:
    memo: str
    """The annotation that holds the earlier values."""
    field: Literal["labels", "annotations"]
    value: str

    def earlier(self, node: Node, keys: Collection[str]) -> dict[str, str | None]:
        """Only of `keys`, since a node's own kubelet can write the memo."""
        try:
            text = node.annotations.get(self.memo, "")
            saved = msgspec.json.decode(text, type=dict[str, str | None])
        except msgspec.DecodeError:
            return {}
        return {key: value for key, value in saved.items() if key in keys}

    def switch(self, node: Node, keys: Collection[str]) -> Json | None:
        now = self._values(node)
        changed = {key: now.get(key) for key in keys if now.get(key) != self.value}
        if not changed:
            return None
        memo = msgspec.json.encode(self.earlier(node, keys) | changed).decode()
        return self._patch(dict.fromkeys(changed, self.value), memo)

    def restore(self, node: Node, earlier: Mapping[str, str | None]) -> Json | None:
        """A value that is no longer ours belongs to someone else, such as a driver upgrade."""
        now = self._values(node)
        ours = {key: value for key, value in earlier.items() if now.get(key) == self.value}
        return self._patch(ours, None) if ours or self.memo in node.annotations else None

    def _values(self, node: Node) -> dict[str, str]:
        return node.labels if self.field == "labels" else node.annotations

    def _patch(self, values: Mapping[str, str | None], memo: str | None) -> Json:
        metadata: Json = {"annotations": {self.memo: memo}}
        metadata.setdefault(self.field, {}).update(values)
        return {"metadata": metadata}


KARPENTER = Switches("opskit.dev/before-protection", "annotations", "true")
AUTOSCALER = Switches("opskit.dev/before-scale-down", "annotations", "true")
GPU_SERVICES = Switches("opskit.dev/before-reset", "labels", "false")
