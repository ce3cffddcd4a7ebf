"""For testing your own runbooks. Fixtures: `pytest_plugins = ["opskit.testing.plugin"]`."""

from opskit.sandbox.sandbox import Sandbox
from opskit.testing.mock_csp import MockCsp, mock_csp
from opskit.testing.recordings import failed_job

__all__ = ["MockCsp", "Sandbox", "failed_job", "mock_csp"]
