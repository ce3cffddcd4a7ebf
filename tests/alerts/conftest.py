import pytest

from tests.cli.conftest import run  # noqa: F401


@pytest.fixture
def no_kernels(monkeypatch):
    """By file, the parameters of each runbook that would have been run. A kernel takes seconds."""
    asked = {}
    monkeypatch.setattr(
        "opskit.alerts.runbook.execute",
        lambda _, target, parameters, _cluster: asked.update({target.name: parameters}),
    )
    return asked
