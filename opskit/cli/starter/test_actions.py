"""`sandbox` is a local cluster that the whole run shares, and `cluster` is a connection to it."""

import our_actions
import pytest

import opskit


def test_a_power_cycle_ends_with_a_new_boot(sandbox, cluster, monkeypatch):
    if "our_actions:POWER_CYCLE" not in cluster.config.actions:
        pytest.skip("opskit.toml does not name our_actions:POWER_CYCLE under `actions` yet")
    monkeypatch.setattr(our_actions, "cycle_the_power", sandbox.power_cycle)
    sandbox.patch_node("gpu-041", {"metadata": {"labels": {"example.com/bmc": "true"}}})
    journal = opskit.plan(cluster, "power-cycle", "gpu-041", reason="a test").run()
    assert journal.state == "succeeded"
    assert "It has a new boot ID" in journal.message


def test_a_reader_can_investigate_and_cannot_act(sandbox):
    with sandbox.connect(reader=True) as reader:  # It has only the role opskit-reader.
        assert opskit.investigate(reader, "research", "llama-70b").verdict == "node"
        with pytest.raises(opskit.errors.ActionRefused):
            opskit.plan(reader, "cordon", "gpu-042", reason="a test").run()
