"""A rack is rebooted from the runbook: by its kernel, and by a runner with the laptop closed."""

import pytest
from playwright.sync_api import expect

from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.testing import Sandbox
from tests.support.browser import Lab, act, acts, fill_in, panel, pick, press

RUNBOOK = "04-rolling-maintenance.ipynb"
RACK = [f"gpu-04{number}" for number in range(8)]


@pytest.mark.soak
def test_a_rollout_outlives_its_kernel(lab, demo):
    lab.problems.clear()
    demo._admin.create(m.pod("research/last", RACK[-1], 8, labels={"job-name": "last"}))
    with lab.open(RUNBOOK) as page:
        view = panel(page, "Fleet health")
        press(view, "Select all of these")
        press(view, "Reboot")
        acts(view).get_by_label("Jobs").select_option("wait for them")
        expect(view).to_contain_text("Waits for 1 job (research/last)")
        view.get_by_label("Leave it to the runner").check()
        expect(view).to_contain_text("A runner carries it out, so it goes on")
        fill_in(view, "8 nodes").click()
        expect(view).to_contain_text("It needs no kernel")
        assert lab.kernels()
    until(lambda: not lab.kernels(), "the kernel to end")
    assert demo.signals(RACK[-1]) == []
    with lab.open(RUNBOOK) as page:
        log = panel(page, "Actions")
        pick(log, "Journal", "8 nodes")
        expect(log).to_contain_text("Waiting for research/last")
        demo._admin.set_status("Pod", "research/last", m.exited(0))
        expect(log).to_contain_text("8 of 8 nodes done")
        expect(log.locator(".ok-board .ok-good")).to_have_count(8)
    demo._admin.delete("Pod", "research/last")
    assert [len(demo.signals(node)) for node in RACK] == [1] * 8
    assert lab.problems == []


@pytest.mark.soak
def test_a_kernel_carries_a_rollout_itself(browser, tmp_path):
    """It has a demo of its own, since the shared one's rack is spoken for."""
    (folder := tmp_path / "runbooks").mkdir()
    with (
        Sandbox(tmp_path / "sandbox", reboot_seconds=0.6) as demo,
        Lab(browser, folder, demo.environment) as lab,
    ):
        before = demo.writes()
        with lab.open(RUNBOOK) as page:
            assert demo.writes() == before, "Run All changed the cluster"
            view = panel(page, "Fleet health")
            press(view, "Select all of these")
            act(view, "Reboot", "8 nodes", "8 of 8 nodes done.")
            expect(view.locator(".ok-board .ok-good")).to_have_count(8)
        assert sorted(node for _, node in demo.signals()) == RACK
        assert lab.problems == []
