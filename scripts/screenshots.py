"""The manual's pictures. Given a folder, every view in every state instead, in both themes.

Usage: python -m scripts.screenshots [FOLDER [SCENE...]]
"""

import sys
import tempfile
from pathlib import Path

import nbformat
from playwright.sync_api import expect

import opskit
from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.burn_ins import HABIT
from opskit.sandbox.stories.incidents import write_dumps
from opskit.testing import Sandbox
from tests.support.bed import Bed
from tests.support.browser import (
    Lab,
    acts,
    chromium,
    command,
    enter,
    figure,
    fill_in,
    panel,
    pick,
    press,
    set_theme,
    tile,
)

IMAGES = Path(__file__).parent.parent / "docs" / "images"
MANUAL = {"triage", "story", "plan", "verified", "fleet", "hang", "rollout-plan", "rollout-paused"}
MANUAL |= {"handover", "clusters"}


class Camera:
    def __init__(self, lab, sandbox, folder):
        self.lab, self.sandbox, self._folder = lab, sandbox, folder

    def shoot(self, name, top=None):
        """The whole window, after scrolling `top` to its top."""
        page = self.lab.page
        if not (self._folder or name in MANUAL):
            return
        if top:
            page.keyboard.press("Shift")  # Any key ends the view's hold on the scroll position.
            top.evaluate("(element) => element.scrollIntoView({block: 'start'})")
        page.wait_for_timeout(700)
        if not self._folder:
            page.screenshot(path=IMAGES / f"{name}.png")
            return
        page.screenshot(path=self._folder / f"{name}.png")
        set_theme(page, "Dark")
        page.screenshot(path=self._folder / f"{name}-dark.png")
        set_theme(page, "Light")

    def own_notebook(self, *cells):
        made = nbformat.read(self.lab.folder / "10-console.ipynb", as_version=4)
        made.cells = [nbformat.v4.new_code_cell(each) for each in cells]
        nbformat.write(made, self.lab.folder / "own.ipynb")
        return self.lab.open("own.ipynb")


def heading(view, text):
    return view.locator(f"h4:text-is('{text}'):visible")


def fleet(camera):
    with camera.lab.open("02-fleet-health.ipynb") as page:
        view = panel(page, "Fleet health")
        camera.shoot("fleet")
        tile(view, "gpu-005").click()
        camera.shoot("fleet-selected")
        pick(panel(page, "Repeat offenders"), "Machines", "gpu-054")
        camera.shoot("offenders", panel(page, "Repeat offenders"))
        bench = panel(page, "Rule workbench")
        bench.get_by_label("CEL expression").fill("node.status.allocatable['nvidia.com/gpu'] < 8")
        expect(bench).to_contain_text("cannot judge")
        camera.shoot("workbench", bench)


def triage(camera):
    with camera.lab.open("01-job-triage.ipynb") as page:
        view = panel(page, "Job triage")
        camera.shoot("triage")
        camera.shoot("story", heading(view, "Timeline"))
        camera.shoot("large-map", heading(view, "GPUs by rank"))
        camera.shoot("placement", heading(view, "Where it ran"))
        enter(view, "Find", "[rank72]: NCCL WARN got completion from peer 10.244.17.10<40123>")
        press(view, "Save report")
        camera.shoot("pasted", view)
        with page.context.expect_page() as opened:
            view.get_by_role("link", name="incident-").click()
        if len(sys.argv) > 1:
            opened.value.screenshot(path=Path(sys.argv[1], "report.png"))
        opened.value.close()
        for name in ("lama-70b", "nothing", "moe-pretrain", "gemma-sft", "mixtral-eval"):
            enter(view, "Find", name)
            camera.shoot(f"find-{name}", view)
        enter(view, "Find", "moe-pretrain")
        expect(view).to_contain_text("A collective timed out")
        enter(view, "Attach", "flight-recorder")
        expect(view).to_contain_text("It stalled on")
        camera.shoot("hung", view)
        enter(view, "Find", "llama-70b")
        press(view, "Reboot gpu-017…")
        confirm = fill_in(view, "gpu-017", "INC-4211: XID 79")
        camera.shoot("plan")
        confirm.click()
        expect(view.locator(".ok-steps")).to_be_visible()
        camera.shoot("running")
        expect(view).to_contain_text("Verified.")
        camera.shoot("verified")


def pace(camera):
    with camera.lab.open("11-stuck-or-slow.ipynb") as page:
        view = panel(page, "Job triage")
        expect(view.locator(".ok-heat")).to_be_visible()
        camera.shoot("hang")
        for name, says in (("video-gen", "holds it back"), ("bert-finetune", "none lags")):
            enter(view, "Find", name)
            expect(view).to_contain_text(says)
            camera.shoot(f"pace-{name}", view)
        enter(view, "Find", "vlm-pretrain")
        expect(view).to_contain_text("gpu-003 killed it")
        camera.shoot("yesterday", view)
        camera.shoot("yesterday-map", heading(view, "Suspects"))
        view.get_by_role("link", name="gpu-003").first.click()
        camera.shoot("node-history", heading(page, "GPUs, the last day"))


def node(camera):
    with camera.lab.open("03-node-remediation.ipynb") as page:
        view = panel(page, "Node")
        camera.shoot("node")
        enter(view, "Name", "gpu-039")
        expect(view).to_contain_text("Suggested: Reset GPUs")
        press(view, "Reset GPUs")
        camera.shoot("reset")
        enter(view, "Name", "gpu-052")
        expect(acts(view)).to_contain_text("gpu-052")
        press(view, "Drain")
        view.get_by_label("Override:").check()
        camera.shoot("blocked")
        fill_in(view, "gpu-052").click()
        expect(view).to_contain_text("Blocked after")
        camera.shoot("failed", view)
        press(view, "Drain")
        view.get_by_label("Override:").check()
        fill_in(view, "gpu-052").click()
        expect(view.locator(".ok-steps .ok-busy")).to_contain_text("PodDisruptionBudget")
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(view).to_contain_text("frozen")
        camera.shoot("dead-kernel", view)
    with camera.lab.open("03-node-remediation.ipynb") as page:
        view = panel(page, "Node")
        enter(view, "Name", "gpu-052")
        press(view, "Resume…")
        camera.shoot("stalled", view)
        press(view, "Abort…")
        press(view, "Confirm: abort")
        expect(view).to_contain_text("Cancelled by")


def rollout(camera):
    with camera.lab.open("04-rolling-maintenance.ipynb") as page:
        view = panel(page, "Fleet health")
        press(view, "Select all of these")
        press(view, "Reboot")
        confirm = fill_in(view, "8 nodes", "CHG-88: firmware")
        camera.shoot("rollout-plan")
        confirm.click()
        expect(view).to_contain_text("4 running")
        press(view, "Pause")
        camera.shoot("rollout-pausing")
        expect(view.get_by_role("button", name="Resume…")).to_be_visible()
        camera.shoot("rollout-paused")
        log = panel(page, "Actions")
        pick(log, "Journal", "8 nodes")
        press(log, "Abort…")
        camera.shoot("journal", log)
        press(log, "Confirm: abort")
        expect(log).to_contain_text("Aborted by")
        press(view, "Reboot")
        fill_in(view, "8 nodes").click()
        expect(view).to_contain_text("4 running")
        press(view, "Abort…")
        press(view, "Confirm: abort")
        expect(view).to_contain_text("Cut short")
        camera.shoot("rollout-aborted", acts(view))


def unattended(camera):
    bed = Bed(camera.sandbox, camera.lab.folder)
    admin, failing = bed.admin, {"metadata": {"annotations": {HABIT: "fail"}}}
    admin.create(m.pod("research/eval-7", "gpu-046", 8, labels={"job-name": "eval-7"}))
    admin.patch("Node", "gpu-042", failing)
    with camera.lab.open("04-rolling-maintenance.ipynb") as page:
        view, log = panel(page, "Fleet health"), panel(page, "Actions")
        press(view, "Select all of these")
        press(view, "Reboot")
        acts(view).get_by_label("Jobs").select_option("wait for them")
        expect(view).to_contain_text("Waits for 1 job")
        view.get_by_label("Leave it to the runner").check()
        expect(view).to_contain_text("A runner carries it out")
        camera.shoot("waiting-plan")
        view.get_by_text("More options").click()
        enter(view, "Most failures", "1")
        expect(view).to_contain_text("It goes on past 1 failure")
        view.get_by_label("Burn-in before the uncordon").select_option("dcgm")
        expect(view).to_contain_text("must pass the dcgm burn-in")
        confirm = fill_in(view, "8 nodes", "CHG-89: driver")
        camera.shoot("waiting-options")
        confirm.click()
        expect(view).to_contain_text("1 waiting for jobs")
        expect(view).to_contain_text("1 failed")
        camera.shoot("waiting-board", acts(view))
        admin.set_status("Pod", "research/eval-7", m.exited(0))
        expect(view).to_contain_text("incomplete")
        camera.shoot("incomplete", acts(view))
        press(view, "Retry the rest…")
        fill_in(view, "1 node")
        camera.shoot("retry")
        press(view, "Discard")
        view.get_by_role("link", name="failed").first.click()
        expect(page.get_by_text("GPU 3 gave a wrong result").first).to_be_visible()
        camera.shoot("burn-in-failed")
        press(page, "← Fleet health")
        asking = bed.connect(
            bed.user("reader", "operator"), sections={"approval": {"above_gpus": 8}}
        )
        opskit.plan(asking, "reboot", "gpu-033", reason="INC-4211", detach=True).run()
        pick(log, "Journal", "awaiting approval")
        press(log, "Review…")
        expect(log).to_contain_text("asks to reboot")
        camera.shoot("approval")
        press(log, "Leave it")
        press(log, "Abort…")
        press(log, "Confirm: abort")
        expect(log).to_contain_text("Cancelled by")


def addons(camera):
    with camera.lab.open("05-reservations.ipynb") as page:
        view = panel(page, "Node")
        press(view, "Migrate")
        fill_in(view, "gpu-050").click()
        expect(view).to_contain_text("Moved 2 pods")
        camera.shoot("reservations", panel(page, "Koordinator"))
    with camera.lab.open("06-nodeclaims.ipynb") as page:
        view = panel(page, "NodeClaims")
        pick(view, "Claims", "h100-lost")
        camera.shoot("claims")
        pick(view, "Claims", "h100-gpu-058")
        camera.shoot("claims-blocked", view)
        pick(view, "Claims", "gpu-063")
        camera.shoot("claims-doubled", view)
        view.get_by_role("link", name="gpu-063").first.click()
        # Until the node's page is drawn, the only Reboot is the claim's, which is disabled.
        expect(page.get_by_role("status").filter(has_text="also registered as")).to_be_visible()
        press(page, "Reboot")
        expect(page.get_by_text("is the same machine as").first).to_be_visible()
        camera.shoot("twin")
    with camera.lab.open("07-scheduler-cache.ipynb") as page:
        expect(figure(page).locator(".legend")).to_be_visible()
        camera.shoot("scheduler")


def elsewhere(camera):
    with camera.lab.open("08-post-mortem.ipynb") as page:
        camera.shoot("recording")
    with camera.lab.open("09-write-your-own.ipynb") as page:
        camera.shoot("own-table", page.locator(".opskit").nth(1))
    with camera.lab.open("10-console.ipynb") as page:
        camera.shoot("console")
        page.get_by_role("link", name="gpu-017").first.click()
        camera.shoot("console-node")
        command(page, "docmanager:save")
    with camera.lab.open("10-console.ipynb", run=False) as page:
        camera.shoot("reopened")


def nothing_to_show(camera):
    bed = Bed(camera.sandbox, camera.lab.folder)
    opened = f"opskit.connect({str(bed.user())!r})"
    with camera.own_notebook(f"import opskit\nopskit.widgets.console({opened})") as page:
        camera.shoot("forbidden")
        press(page, "Fleet")
        camera.shoot("forbidden-fleet")
    with (
        Sandbox(camera.lab.folder / "bare", fleet=False) as bare,
        camera.own_notebook(
            f"import opskit\nopskit.widgets.console(opskit.connect({str(bare.kubeconfig)!r}, "
            f"config={str(bare.config)!r}))"
        ) as page,
    ):
        camera.shoot("empty")
        press(page, "Fleet")
        camera.shoot("empty-fleet")


def documents(camera):
    with camera.sandbox.connect() as cluster:
        opskit.plan(cluster, "cordon", "gpu-054", reason="INC-4190: fails every job").run()
    with camera.lab.open("03-node-remediation.ipynb") as page:
        header = page.locator(".opskit").first
        press(header, "Handover")
        expect(header).to_contain_text("Saved handover-")
        camera.shoot("handover", header)
        view = panel(page, "Node")
        press(view, "RMA packet")
        expect(view).to_contain_text("Saved rma-")
        camera.shoot("rma", view)
        for name, where in (("handover", header), ("rma", view)):
            with page.context.expect_page() as opened:
                where.get_by_role("link", name=f"{name}-").click()
            if len(sys.argv) > 1:
                opened.value.screenshot(path=Path(sys.argv[1], f"{name}-page.png"), full_page=True)
            opened.value.close()


def clusters(camera):
    with camera.lab.open("12-several-clusters.ipynb") as page:
        camera.shoot("clusters-runbook")
    down = Bed(camera.sandbox, camera.lab.folder).kubeconfig(
        cluster={"server": "https://127.0.0.1:1"}
    )
    with Sandbox(camera.lab.folder / "second") as second:
        files = [str(each) for each in (camera.sandbox.kubeconfig, second.kubeconfig, down)]
        cell = f"import opskit\nopskit.widgets.AllClusters(opskit.connect_all(kubeconfigs={files}))"
        with camera.own_notebook(cell) as page:
            view = panel(page, "All clusters")
            enter(view, "Find", "llama-70b")
            expect(view).to_contain_text("Not searched")
            camera.shoot("clusters", view)
            press(view, "Rank them")
            expect(view).to_contain_text("attempts counted")
            camera.shoot("clusters-offenders", heading(view, "Repeat offenders"))
            view.get_by_role("link", name="research/llama-70b").last.click()
            expect(page.get_by_text("killed it").first).to_be_visible()
            camera.shoot("clusters-job")


def stale(camera):
    with camera.lab.open("02-fleet-health.ipynb") as page:
        tile(panel(page, "Fleet health"), "gpu-039").click()
        camera.sandbox.stop()
        expect(panel(page, "Fleet health")).to_contain_text("Stale.")
        camera.shoot("stale")


with (
    tempfile.TemporaryDirectory() as scratch,
    Sandbox(Path(scratch, "sandbox"), reboot_seconds=8) as sandbox,
    chromium() as browser,
    Lab(browser, Path(scratch, "runbooks"), sandbox.environment) as lab,
):
    write_dumps(lab.folder)
    camera = Camera(lab, sandbox, Path(sys.argv[1]) if sys.argv[1:] else None)
    acting = (node, rollout, unattended, addons)
    everything = (
        fleet,
        pace,
        clusters,
        triage,
        documents,
        *acting,
        elsewhere,
        nothing_to_show,
        stale,
    )
    for scene in (
        everything if sys.argv[1:] else (fleet, pace, clusters, triage, documents, rollout)
    ):
        if scene.__name__ in (sys.argv[2:] or [scene.__name__]):
            scene(camera)
    sys.exit("\n".join(lab.problems) or None)
