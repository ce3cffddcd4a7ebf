"""The page of one node."""

from opskit.widgets.pages.node.page import NodePage

__all__ = ["NodePage"]
