import sys

import pytest

from opskit.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    def call(*words):
        monkeypatch.setattr(sys, "argv", ["opskit", *map(str, words)])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def host(bed, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(bed.sandbox.kubeconfig))
    monkeypatch.setenv("OPSKIT_CONFIG", str(bed.config()))
    return bed.node({"rack": "r"})
