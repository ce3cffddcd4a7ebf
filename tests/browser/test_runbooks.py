"""Each runbook's main interaction, in real JupyterLab on a laptop's screen.

All of them would take CI past its limit, so some are left to `soak`.
"""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from opskit.sandbox.process import until
from opskit.sandbox.stories.incidents import write_dumps
from tests.support.browser import (
    act,
    acts,
    command,
    enter,
    figure,
    fill_in,
    grid,
    panel,
    pick,
    press,
    row,
    tile,
)

PEER = "[rank72]: NCCL WARN NET/IB: got completion from peer 10.244.17.10<40123> with error 12"


def test_from_a_failed_job_to_a_verified_reboot(run_all, demo):
    page = run_all("01-job-triage")
    view = panel(page, "Job triage")
    for text in ("gpu-017 killed it. XID 79", "GPU has fallen off the bus", "Next: Reboot gpu-017"):
        expect(view.get_by_text(text)).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("Jupyter news")).to_have_count(0)
    pick(view, "Placement", "gpu-003")
    expect(acts(view)).to_contain_text("on gpu-003")
    enter(view, "Find", PEER)
    expect(view.locator("tr", has_text="reporter")).to_contain_text("gpu-009")
    expect(acts(view)).to_contain_text("on gpu-017")
    press(view, "First logs")
    expect(view).to_contain_text("GPU is lost")
    press(view, "Reboot gpu-017…")
    expect(view.get_by_text("No pod is evicted")).to_be_in_viewport(ratio=1)
    expect(view.get_by_role("button", name="Confirm:")).to_be_in_viewport(ratio=1)
    page.keyboard.type("xid 79")
    expect(view.get_by_label("Reason")).to_have_value("xid 79")
    fill_in(view, "gpu-017").dblclick()
    expect(view).to_contain_text("Verified. New boot ID, Ready, 8 of 8 GPUs.")
    expect(row(view, "Placement", "gpu-017")).to_contain_text("healthy")
    expect(grid(page, "Journal")).to_contain_text("succeeded")
    assert demo.signals("gpu-017") == [("SendRebootSignal", "gpu-017")]
    assert any("/nodes/gpu-017" in write for write in demo.writes())


@pytest.mark.soak
def test_jobs_that_no_failed_pod_explains(run_all, demo, lab, tmp_path):
    write_dumps(tmp_path)
    view = panel(run_all("01-job-triage"), "Job triage")
    enter(view, "Find", "wisper-v4")
    view.get_by_role("link", name="research/whisper-v4").click()
    expect(view.locator("pre:visible").first).to_contain_text("uncorrectable ECC error")
    expect(view.get_by_label("Find")).to_have_value("")
    expect(acts(view)).to_contain_text("Suggested: Reset GPUs")
    enter(view, "Find", "moe-pretrain")
    expect(view).to_contain_text("Next: Attach the flight-recorder dumps")
    view.get_by_label("Upload files").set_input_files(sorted(tmp_path.glob("flight-recorder/*")))
    expect(view).to_contain_text("moe-pretrain-2 (rank 19): It never arrived")
    filler = "[4.000000] nothing of note\n" * 100_000  # More than one message carries.
    (log := tmp_path / "gpu-026.dmesg").write_text(
        f"{filler}[5.000000] watchdog: BUG: soft lockup\n"
    )
    view.get_by_label("Upload files").set_input_files(log)
    expect(view).to_contain_text("Follow up what the kernel log of gpu-026 shows")
    enter(view, "Find", "research/gemma-sft")
    expect(view).to_contain_text("gpu-055 killed it. XID 79")
    expect(view).not_to_contain_text("Attached:")
    act(view, "Reboot", "gpu-055", "Verified. New boot ID, Ready, 8 of 8 GPUs.")
    expect(view).to_contain_text("gpu-055 has been rebooted or repaired since")
    assert demo.signals("gpu-055") == [("SendRebootSignal", "gpu-055")]


def test_fleet_health(run_all):
    page = run_all("02-fleet-health")
    view, bench = panel(page, "Fleet health"), panel(page, "Rule workbench")
    expect(acts(view)).to_be_in_viewport(ratio=1)
    tile(view, "gpu-000").click()
    expect(acts(view)).to_contain_text("on gpu-000")
    page.keyboard.type("xdd00")  # To JupyterLab: cut the cell, delete one, restart the kernel.
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(acts(view)).to_contain_text("on gpu-017")
    pick(view, "Nodes", "gpu-04")
    page.keyboard.press("Shift+ArrowDown")
    expect(acts(view)).to_contain_text("on gpu-040, gpu-041")
    grid(view, "Nodes").get_by_text("gpu-043").click(modifiers=["Shift"])
    expect(view).to_contain_text("4 selected")
    with page.expect_download() as download:
        press(view, "CSV")
    assert len(Path(download.value.path()).read_text().splitlines()) == 11
    grid(view, "Nodes").get_by_role("link", name="gpu-045").click()
    expect(panel(page, "Node").get_by_text("sandbox:///gpu-045")).to_be_in_viewport()
    press(page, "← Fleet health")
    expect(view.get_by_label("Filter Nodes")).to_have_value("gpu-04")
    pick(page, "Machines", "gpu-054")
    expect(acts(panel(page, "Repeat offenders"))).to_contain_text("on gpu-054")
    bench.get_by_label("CEL expression").fill("nod.x == 1")
    expect(bench).to_contain_text("Did you mean 'node'")
    bench.get_by_label("CEL expression").fill("node.status.capacity['nvidia.com/gpu'] < 8")
    pick(bench, "Matches and errors", "gpu-001")
    expect(bench.locator(".ok-in-full")).to_contain_text("guard a key that may be missing")


@pytest.mark.soak
def test_a_click_selects_the_node_that_was_pressed_or_none(run_all, demo):
    view = panel(run_all("02-fleet-health"), "Fleet health")
    tile(view, "gpu-033").hover()
    view.page.mouse.down()
    moved = {"metadata": {"labels": {"topology.kubernetes.io/rack": "rack-7"}}}
    demo._admin.patch("Node", "gpu-033", moved)
    expect(tile(view.locator(".ok-rack", has_text="rack-7"), "gpu-033")).to_be_visible()
    view.page.mouse.up()
    # The kernel takes messages in order, so once it has filtered it has heard of any click.
    expect(row(view, "Nodes", "gpu-034")).to_be_visible()
    expect(acts(view)).not_to_contain_text("gpu-034")


@pytest.mark.soak
def test_a_reset_and_a_blocked_drain(run_all):
    page = run_all("03-node-remediation")
    view = panel(page, "Node")
    enter(view, "Name", "gpu-039")
    expect(view).to_contain_text("Suggested: Reset GPUs")
    press(view, "Reset GPUs")
    expect(view).to_contain_text("Resets GPU-")
    enter(view, "GPUs", "all")
    view.get_by_label("Reason").press_sequentially("typed while it plans", delay=20)
    expect(view).to_contain_text("Resets every GPU")
    expect(view.get_by_label("Reason")).to_have_value("typed while it plans")
    fill_in(view, "gpu-039").click()
    expect(view).to_contain_text("Verified. 8 of 8 GPUs.")
    enter(view, "Name", "gpu-052")
    expect(acts(view)).to_contain_text("on gpu-052")
    press(view, "Drain")
    view.get_by_label("Override:").check()
    fill_in(view, "gpu-052").click()
    expect(view.locator(".ok-steps .ok-busy")).to_contain_text("serving/embeddings allows 0")
    press(view, "Cancel")
    expect(view).to_contain_text("Cancelled by sandbox-user")


@pytest.mark.soak
def test_migration(run_all):
    page = run_all("05-reservations")
    act(panel(page, "Node"), "Migrate", "gpu-050", "Moved 2 pods")
    expect(grid(page, "Reservations")).to_contain_text("Succeeded")
    expect(panel(page, "Koordinator")).to_contain_text("No node fits")


@pytest.mark.soak
def test_terminating_a_claim(run_all, demo):
    page = run_all("06-nodeclaims")
    view = panel(page, "NodeClaims")
    expect(figure(page).locator(".legend")).to_contain_text("Registered")
    pick(view, "Claims", "gpu-060")
    act(view, "Terminate", "gpu-060", "Its claim and its Node are gone")
    expect(view).to_contain_text("karpenter_nodeclaims_terminated")
    assert demo.signals("gpu-060") == []
    pick(view, "Claims", "h100-lost")
    act(view, "End claim", "h100-lost", "The claim is gone.")


@pytest.mark.soak
def test_the_ghost_pod(run_all):
    page = run_all("07-scheduler-cache")
    view = panel(page, "Scheduler cache")
    expect(view.get_by_text("A ghost pod holds 8 GPUs on gpu-012").first).to_be_in_viewport()
    expect(figure(page).locator(".legend")).to_contain_text("stale cache")
    view.get_by_text("Take a dump, or paste one").click()
    view.get_by_label("Scheduler log").fill(
        'I0301 03:00:00.000001 1 d.go:1] "Dump of cached NodeInfo" nodes=<'
    )
    press(view, "Check this dump")
    expect(view).to_contain_text("incomplete dump")
    press(page, "Check cache")
    expect(panel(page, "opskit-sandbox")).to_contain_text("the tables matched the API server")


@pytest.mark.soak
def test_post_mortem(run_all):
    page = run_all("08-post-mortem")
    view = panel(page, "Job triage")
    expect(view.get_by_role("button", name="Reboot", exact=True)).to_be_disabled()
    expect(page.get_by_text("Give an earlier snapshot as `earlier`").last).to_be_attached()
    press(view, "Save report")
    with page.context.expect_page() as opened:
        view.get_by_role("link", name="incident-research-llama-70b").click()
    expect(opened.value.locator("body")).to_contain_text("gpu-017 killed it")
    opened.value.close()


@pytest.mark.soak
def test_a_teams_own_table_that_is_run_again(run_all, demo):
    for node in ("gpu-025", "gpu-026"):
        demo._admin.set_status("Node", node, {"allocatable": {"nvidia.com/gpu": "5"}})
    page = run_all("09-write-your-own")
    pick(page, "Our checks", "gpu-025")
    expect(acts(page)).to_contain_text("on gpu-025")
    command(page, "notebook:run-cell")
    expect(acts(page)).to_contain_text("Select a node")
    pick(page, "Our checks", "gpu-026")
    act(page, "Cordon", "gpu-026", "Cordoned.")
    until(lambda: demo._admin.get("Node", "gpu-026")["spec"].get("unschedulable"))


def test_the_console(run_all):
    page = run_all("10-console")
    pick(page, "Placement", "gpu-015")
    press(page, "Node")
    expect(acts(page)).to_contain_text("on gpu-015")
    page.get_by_role("link", name="research/llama-70b").click()
    expect(page.get_by_text("gpu-017 killed it").first).to_be_in_viewport()
    press(page, "Save snapshot")
    expect(panel(page, "opskit-sandbox")).to_contain_text("Saved snapshots/")


@pytest.mark.soak
def test_a_job_that_is_stuck_and_one_that_is_slow(run_all):
    view = panel(run_all("11-stuck-or-slow"), "Job triage")
    expect(view.get_by_text("It stalled on gpu-030")).to_be_in_viewport(ratio=1)
    expect(view.locator(".ok-heat")).to_be_in_viewport(ratio=1)
    expect(view.get_by_text("◀ rank 21, GPU 5")).to_be_visible()
    stuck = view.get_by_title("rank 21, GPU 5")
    assert "linear-gradient" in stuck.evaluate("(strip) => getComputedStyle(strip).backgroundImage")
    row, axis = stuck.bounding_box(), view.locator(".ok-heat .ok-track").bounding_box()
    assert (axis["x"], axis["width"]) == (row["x"], row["width"])
    enter(view, "Find", "video-gen")
    press(view, "Cordon gpu-015…")
    expect(view.get_by_role("button", name="Confirm:")).to_be_in_viewport(ratio=1)
    enter(view, "Find", "vlm-pretrain")
    expect(view).to_contain_text("gpu-003 killed it")
