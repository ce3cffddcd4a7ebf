"""The laptop is closed: the kernel that submitted a rollout is gone, and the rollout finishes."""

from playwright.sync_api import expect

from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.testing import Sandbox
from tests.support.browser import Lab, acts, fill_in, panel, pick, press

RUNBOOK = "04-rolling-maintenance.ipynb"
RACK = [f"gpu-04{number}" for number in range(8)]


def test_a_rollout_outlives_its_kernel(browser, tmp_path):
    (folder := tmp_path / "runbooks").mkdir()
    with (
        Sandbox(tmp_path / "sandbox", reboot_seconds=0.6) as demo,
        Lab(browser, folder, demo.environment) as lab,
    ):
        job = m.pod("research/last", RACK[-1], 8, labels={"job-name": "last"})
        demo._admin.create(job)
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
        assert ("SendRebootSignal", RACK[-1]) not in demo.signals()
        with lab.open(RUNBOOK) as page:
            log = panel(page, "Actions")
            pick(log, "Journal", "8 nodes")
            expect(log).to_contain_text("Waiting for research/last")
            demo._admin.set_status("Pod", "research/last", m.exited(0))
            expect(log).to_contain_text("8 of 8 nodes done")
        assert sorted(node for _, node in demo.signals()) == RACK
        assert lab.problems == []
