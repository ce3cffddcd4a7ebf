"""Each runbook's main interaction, in real JupyterLab. The tests use different nodes."""

import contextlib
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from opskit.cli.scaffold import copy_missing, runbooks
from opskit.sandbox.process import until
from opskit.sandbox.stories.incidents import write_dumps
from opskit.testing import Sandbox
from tests.support.browser import (
    Lab,
    command,
    fill_in,
    grid,
    marker_of,
    panel,
    plot,
    point_at,
    press,
    row,
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("demo"), reboot_seconds=0.6) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def lab(browser, demo, tmp_path_factory):
    with Lab(browser, tmp_path_factory.mktemp("runbooks"), demo.environment) as started:
        yield started


@pytest.fixture
def run_all(lab, demo):
    with contextlib.ExitStack() as stack:

        def open_(name, **size):
            (lab.folder / f"{name}.ipynb").unlink()  # An earlier test may have saved it.
            copy_missing(runbooks(), lab.folder)
            before = demo.writes()
            page = stack.enter_context(lab.open(f"{name}.ipynb", **size))
            assert demo.writes() == before, "Run All changed the cluster"
            return page

        yield open_
        problems, lab.problems[:] = list(lab.problems), []
    assert problems == []


def act(scope, button, target, result):
    actions = panel(scope, "Act").first
    expect(actions).to_contain_text(f"on {target}" if "nodes" not in target else " more")
    press(actions, button)
    fill_in(actions, target).dblclick()
    expect(actions).to_contain_text(result)


def enter(scope, label, text, *, echoed=True):
    field = scope.get_by_label(label, exact=True)
    field.fill(text)
    field.press("Enter")
    if echoed:  # The kernel's answer replaces the field, with whatever is being typed into it.
        expect(field).to_have_attribute("value", text)


def restart_kernel(page):
    """Fails unless every view then greys out."""
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(page.locator(".opskit:not(.ok-dead)")).to_have_count(0)


def wait_until_the_timeline_shows(view, node):
    timeline = plot(view, "Timeline").element_handle()
    in_range = """([plot, node]) => {
        const [start, end] = plot.layout.xaxis.range;
        return plot.data.some((trace) =>
            trace.x.some((x, i) => trace.customdata[i] === node && start < x && x < end));
    }"""
    view.page.wait_for_function(in_range, arg=[timeline, node])


def test_from_a_failed_job_to_a_verified_reboot(run_all, demo, lab):
    page = run_all("01-job-triage")
    view = panel(page, "Job triage")
    expect(panel(page, "opskit-sandbox")).to_contain_text("writable")
    row(view, "Jobs", "tokenizer").click()
    expect(view).to_contain_text("ran out of memory")
    row(view, "Jobs", "llama-70b").click()
    expect(view).to_contain_text("gpu-017 killed it. XID 79")
    expect(view.locator("tr:visible", has_text="gpu-005")).to_contain_text("too long before")
    expect(view.locator("tr:visible", has_text="gpu-009")).to_contain_text("often a victim")
    enter(view, "Locate", "[rank26]: NCCL timeout", echoed=False)
    expect(panel(view, "Act")).to_contain_text("on gpu-003")
    page.mouse.click(*point_at(plot(view, "Timeline"), "gpu-017"))
    expect(panel(view, "Act")).to_contain_text("on gpu-017")
    press(view, "First logs")
    expect(view).to_contain_text("GPU is lost")
    press(view, "Live")
    expect(view).to_contain_text("No pod is Running or Pending")
    press(view, "Placed")
    expect(grid(view, "Placement").locator(".ok-line").first).to_be_visible()
    line = row(view, "Placement", "gpu-017")
    line.click()
    act(view, "Reboot", "gpu-017", "Verified. New boot ID, Ready, 8 of 8 GPUs.")
    expect(line).to_contain_text("healthy")
    expect(grid(page, "Journal")).to_contain_text("succeeded")
    assert demo.signals("gpu-017") == [("SendRebootSignal", "gpu-017")]
    assert any("/nodes/gpu-017" in write for write in demo.writes())

    command(page, "docmanager:save")
    saved = until(
        lambda: "widget-view" in (text := (lab.folder / "01-job-triage.ipynb").read_text()) and text
    )
    token = json.loads(demo.kubeconfig.read_text())["users"][0]["user"]["token"]
    assert ("gpu-017 killed it" in saved, token in saved, len(saved) < 100_000) == (
        True,
        False,
        True,
    )


def test_jobs_that_no_failed_pod_explains(run_all, demo, lab):
    write_dumps(lab.folder)
    view = panel(run_all("01-job-triage", height=800), "Job triage")
    enter(view, "Find", "research/whisper-v4")
    expect(view.locator("pre:visible").first).to_contain_text("uncorrectable ECC error")
    expect(view).to_contain_text("whisper-v4-2 differs")
    expect(grid(view, "Placement")).to_contain_text("Blamed for this job")
    enter(view, "Find", "research/moe-pretrain")
    expect(view).to_contain_text("Next: Attach the flight-recorder dumps")
    enter(view, "Attach", "flight-recorder")
    expect(view).to_contain_text("moe-pretrain-2 (rank 19): It never arrived")
    (lab.folder / "gpu-026.dmesg").write_text("[5.000000] watchdog: BUG: soft lockup - CPU#1\n")
    enter(view, "Attach", "gpu-026.dmesg")
    expect(view).to_contain_text("Follow up what the kernel log of gpu-026 shows")
    expect(view).to_contain_text("moe-pretrain-2 (rank 19): It never arrived")
    press(view, "Detach all")
    expect(view.get_by_label("Attach", exact=True)).to_have_value("")
    expect(view).to_contain_text("Next: Attach the flight-recorder dumps")
    enter(view, "Attach", "flight-recorder")
    expect(view).to_contain_text("Attached: flight-recorder")
    enter(view, "Find", "research/gemma-sft")
    expect(view).to_contain_text("gpu-055 killed it. XID 79")
    expect(view.get_by_label("Attach", exact=True)).to_have_value("")
    wait_until_the_timeline_shows(view, "gpu-055")
    expect(row(view, "Placement", "gpu-055")).to_contain_text("kubelet event")
    act(view, "Reboot", "gpu-055", "Verified. New boot ID, Ready, 8 of 8 GPUs.")
    expect(view).to_contain_text("gpu-055 has been rebooted or repaired since")
    assert demo.signals("gpu-055") == [("SendRebootSignal", "gpu-055")]


def drawn_fleet(page):
    """The fleet's view, once all that could still push its map down the page is there."""
    view = panel(page, "Fleet health")
    expect(panel(page, "opskit-sandbox")).to_contain_text("writable")
    expect(view).to_contain_text("GPUs in use")
    expect(panel(page, "Rule workbench").locator(".ok-line").first).to_be_visible()
    return view


def test_a_click_selects_the_node_that_was_pressed_though_the_map_redraws(run_all, demo):
    page = run_all("02-fleet-health", height=800)
    view = drawn_fleet(page)
    racks = plot(view, "Racks")
    x, _ = point_at(racks, "gpu-033")
    page.mouse.down()
    moved = {"metadata": {"labels": {"topology.kubernetes.io/rack": "rack-0"}}}
    demo._admin.patch("Node", "gpu-033", moved)
    until(lambda: marker_of(racks, "gpu-034")[0] == x != marker_of(racks, "gpu-033")[0])
    page.mouse.up()
    expect(panel(view, "Act")).to_contain_text("on gpu-033")


def drag(page, *places):
    page.mouse.down()
    for place in places:
        page.mouse.move(*place)
    page.mouse.up()


def test_only_a_click_on_a_node_of_a_live_map_selects_it(run_all):
    page = run_all("02-fleet-health", height=800)
    view = drawn_fleet(page)
    racks = plot(view, "Racks")
    x, y = point_at(racks, "gpu-008")
    page.mouse.click(x, y, button="middle")
    drag(page, (x + 200, y + 60), (x, y))  # A zoom, thought better of.
    page.mouse.click(x + 50, y)
    # The kernel takes messages in order, so once it has filtered it has heard of any click.
    expect(row(view, "Nodes", "gpu-008")).to_be_visible()
    expect(view).not_to_contain_text("1 selected")
    x, y = point_at(racks, "gpu-008")
    drag(page, (x + 6, y + 6))  # An unsteady hand.
    expect(panel(view, "Act")).to_contain_text("on gpu-008")
    restart_kernel(page)
    reached = "(figure, [x, y]) => figure.contains(document.elementFromPoint(x, y))"
    assert not racks.evaluate(reached, marker_of(racks, "gpu-008"))


def test_fleet_health(run_all):
    page = run_all("02-fleet-health")
    view, bench = drawn_fleet(page), panel(page, "Rule workbench")
    page.mouse.click(*point_at(plot(view, "Racks"), "gpu-000"))
    expect(panel(view, "Act")).to_contain_text("on gpu-000")
    row(view, "Nodes", "gpu-04").click()
    page.keyboard.press("Shift+ArrowDown")
    expect(panel(view, "Act")).to_contain_text("on gpu-040, gpu-041")
    grid(view, "Nodes").locator(".ok-line", has_text="gpu-043").click(modifiers=["Shift"])
    expect(view).to_contain_text("4 selected")
    with page.expect_download() as download:
        press(view, "CSV")
    assert len(Path(download.value.path()).read_text().splitlines()) == 11
    row(page, "Repeat offenders", "gpu-054").click()
    expect(panel(page, "Act").last).to_contain_text("on gpu-054")
    bench.get_by_label("CEL expression").fill("nod.x == 1")
    expect(bench).to_contain_text("Did you mean 'node'")
    bench.get_by_label("CEL expression").fill("node.metadata.labels['dataset'] == 'mixtral'")
    expect(bench).to_contain_text("It cannot judge")


def test_a_reset_and_a_blocked_drain(run_all):
    view = panel(run_all("03-node-remediation"), "Node")
    enter(view, "Name", "gpu-039")
    act(view, "Reset GPUs", "gpu-039", "Verified. 8 of 8 GPUs.")
    enter(view, "Name", "gpu-052")
    expect(view).to_contain_text("on gpu-052")
    press(view, "Drain")
    expect(view).to_contain_text("will not clear by itself")
    view.get_by_label("Override:").check()
    fill_in(view, "gpu-052").click()
    expect(view.locator(".ok-steps .ok-busy")).to_contain_text(
        "PodDisruptionBudget serving/embeddings allows 0"
    )
    press(view, "Cancel")
    expect(view).to_contain_text("Cancelled by sandbox-user")


def test_rolling_maintenance(run_all, demo):
    view = panel(run_all("04-rolling-maintenance"), "Fleet health")
    press(view, "Select all of these")
    act(view, "Reboot", "8 nodes", "8 of 8 nodes done.")
    assert [len(demo.signals(f"gpu-04{n}")) for n in range(8)] == [1] * 8


def test_migration(run_all):
    page = run_all("05-reservations")
    act(panel(page, "Node"), "Migrate", "gpu-050", "Moved 2 pods")
    expect(grid(page, "Reservations")).to_contain_text("Succeeded")
    expect(grid(page, "Reservations")).to_contain_text("No node fits")


def test_terminating_a_claim(run_all, demo):
    view = panel(run_all("06-nodeclaims"), "NodeClaims")
    row(view, "Claims", "gpu-060").click()
    act(view, "Terminate", "gpu-060", "Its claim and its Node are gone")
    expect(view).to_contain_text("karpenter_nodeclaims_terminated")
    assert demo.signals("gpu-060") == []
    row(view, "Claims", "h100-lost").click()
    act(view, "End claim", "h100-lost", "The claim is gone.")


def test_the_ghost_pod(run_all):
    page = run_all("07-scheduler-cache")
    view = panel(page, "Scheduler cache")
    expect(view).to_contain_text("A ghost pod holds 8 GPUs on gpu-012")
    expect(view.locator(".legend")).to_contain_text("stale cache")
    view.get_by_text("Paste a dump").click()
    view.get_by_label("Scheduler log").fill(
        'I0301 03:00:00.000001 1 d.go:1] "Dump of cached NodeInfo" nodes=<'
    )
    press(view, "Check this dump")
    expect(view).to_contain_text("incomplete dump")
    press(page, "Check cache")
    expect(panel(page, "opskit-sandbox")).to_contain_text("the tables matched the API server")


def test_post_mortem(run_all, lab):
    view = panel(run_all("08-post-mortem"), "Job triage")
    expect(view.get_by_role("button", name="Reboot")).to_be_disabled()
    expect(view).to_contain_text("This is a recording")
    press(view, "Save report")
    expect(view).to_contain_text("Saved incident-")
    assert ["gpu-017 killed it" in path.read_text() for path in lab.folder.glob("incident-*")] == [
        True
    ] * 2


def test_a_teams_own_table_and_a_dead_kernel(run_all, demo):
    demo._admin.set_status("Node", "gpu-030", {"allocatable": {"nvidia.com/gpu": "5"}})
    page = run_all("09-write-your-own")
    row(page, "Our checks", "gpu-030").click()
    act(page, "Cordon", "gpu-030", "Cordoned.")
    restart_kernel(page)


def test_the_console(run_all):
    page = run_all("10-console")
    expect(panel(page, "opskit-sandbox")).to_contain_text("writable")
    note_heights = """(tab) => {
        const panel = tab.closest(".opskit");
        const heights = new Set();
        const top = (element) => element.getBoundingClientRect().top;
        const note = () => heights.add(Math.round(top(tab) - top(panel)));
        new MutationObserver(note).observe(panel, { childList: true, subtree: true });
        return heights;
    }"""
    heights = page.get_by_role("button", name="Rules", exact=True).evaluate_handle(note_heights)
    for tab, title in (
        ("Actions", "Actions"),
        ("Rules", "Rule workbench"),
        ("Reservations", "Koordinator"),
    ):
        press(page, tab)
        expect(panel(page, title)).to_be_visible()
    assert heights.evaluate("(heights) => heights.size") == 1, "The tabs moved under the pointer"
    press(page, "Save snapshot")
    expect(panel(page, "opskit-sandbox")).to_contain_text("Saved snapshots/")
