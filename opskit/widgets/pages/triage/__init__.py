"""From a failed job to the node that killed it, and to the button that repairs that node."""

from opskit.widgets.pages.triage.page import TriagePage

__all__ = ["TriagePage"]
