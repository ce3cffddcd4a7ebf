"""For testing your own runbooks. Fixtures: `pytest_plugins = ["opskit.testing.plugin"]`."""

from opskit.sandbox.sandbox import Sandbox
from opskit.testing.mock_csp import MockCsp, mock_csp

__all__ = ["MockCsp", "Sandbox", "mock_csp"]
