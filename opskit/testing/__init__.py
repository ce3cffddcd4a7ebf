"""For testing your own runbooks, rules, sources and actions.

The pytest plugin `opskit.testing.plugin` adds the fixtures `sandbox` and `cluster`.
"""

from opskit.sandbox.sandbox import Sandbox
from opskit.testing.conditions import new_condition
from opskit.testing.mock_csp import MockCsp, MockCspBehavior, mock_csp
from opskit.testing.recordings import failed_job

__all__ = ["MockCsp", "MockCspBehavior", "Sandbox", "failed_job", "mock_csp", "new_condition"]
