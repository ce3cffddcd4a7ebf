"""A reload, a reopened notebook, a dead server or kernel, a second user, Voilà, a slow browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from opskit.cli.scaffold import runbooks
from opskit.sandbox.process import until
from tests.support.browser import (
    LAPTOP,
    PATIENCE_MS,
    acts,
    command,
    enter,
    fill_in,
    grid,
    idle,
    panel,
    press,
    tile,
    voila,
)

# anywidget gives a model 2 s to start. With this, every model is late.
NO_TIME_TO_START = """
    const usual = AbortSignal.timeout.bind(AbortSignal);
    AbortSignal.timeout = (ms) => usual(ms === 2000 ? 0 : ms);
"""


def saved_with(lab, name, text):
    def saved():
        lab.page.keyboard.press("Control+s")  # With the focus still in a view.
        found = (lab.folder / name).read_text()
        return text in found and found

    return until(saved, f"{text!r} to be saved")


@pytest.mark.soak
def test_a_reload_shows_the_same_and_a_reopened_notebook_what_was_last_on_screen(lab, demo):
    name, first, last = "02-fleet-health.ipynb", "'gpu-001'", "'gpu-002'"
    with lab.open(name) as page:
        view, bench = panel(page, "Fleet health"), panel(page, "Rule workbench")
        tile(view, "gpu-011").click()
        bench.get_by_label("CEL expression").fill(f"node.metadata.name == {first}")
        expect(grid(bench, "Matches and errors")).to_contain_text("gpu-001")
        saved_with(lab, name, "true for node gpu-001")
        page.reload()
        idle(page, name)
        expect(tile(view, "gpu-011")).to_have_attribute("aria-pressed", "true")
        name_cell = view.locator(".ok-line[aria-selected=true] [data-column=node]")
        until(lambda: name_cell.evaluate("(cell) => cell.scrollWidth <= cell.clientWidth"))
        expect(bench.get_by_label("CEL expression")).to_have_value(f"node.metadata.name == {first}")
        bench.get_by_label("CEL expression").fill(f"node.metadata.name == {last}")
        text = saved_with(lab, name, "true for node gpu-002")
    token = json.loads(demo.kubeconfig.read_text())["users"][0]["user"]["token"]
    assert (token in text, len(text) < 100_000) == (False, True)
    with lab.open(name, run=False) as page:
        copy = page.locator(".opskit-saved", has_text="Rule workbench")
        expect(copy).to_contain_text("true for node gpu-002")
        expect(copy).to_contain_text(re.compile(r"A saved copy of opskit-sandbox \(\w+\) as of 20"))
        dead = page.locator(
            ".jp-OutputArea-output", has_text=re.compile("(Loading|displaying) widget")
        )
        expect(dead).to_have_count(4)
        expect(dead.filter(visible=True)).to_have_count(0)


def test_a_dead_api_server_greys_the_fleet_until_it_is_back(run_all, demo):
    page = run_all("02-fleet-health")
    view = panel(page, "Fleet health")
    tile(view, "gpu-021").click()
    press(view, "Cordon")
    confirm = fill_in(view, "gpu-021", "typed before the outage")
    demo._plane.stop("kube-apiserver")
    try:
        expect(view).to_contain_text("Stale. This is how things stood at")
        expect(view.locator(".ok-stale").first).to_have_css("filter", "grayscale(1)")
        expect(confirm).to_be_disabled()
        expect(acts(view).locator("button:enabled")).to_have_text(["Discard"])
    finally:
        demo._plane.start_api_server()
    expect(confirm).to_be_enabled()
    expect(view.get_by_label("Reason")).to_have_value("typed before the outage")


@pytest.mark.soak
def test_a_second_user_under_voila_sees_a_dead_kernels_action_and_ends_it(
    run_all, demo, browser, tmp_path
):
    mine = panel(run_all("03-node-remediation"), "Node")
    enter(mine, "Name", "gpu-022")
    expect(acts(mine)).to_contain_text("on gpu-022")
    with (
        voila(tmp_path, demo.environment) as (url, kernels),
        browser.new_context(viewport=LAPTOP) as context,
    ):
        theirs = context.new_page()
        theirs.set_default_timeout(PATIENCE_MS)
        theirs.goto(url, wait_until="commit")
        expect(theirs.locator(".ok-lane .ok-mark").first).to_be_visible()
        tile(theirs, "gpu-022").click()
        press(mine, "Reboot")
        mine.get_by_label("Route").select_option("manual")
        expect(mine).to_contain_text("Route: manual")
        fill_in(mine, "gpu-022").click()
        for view in (mine, theirs):
            expect(acts(view).locator(".ok-steps .ok-busy")).to_contain_text("Verify a new boot ID")
        mine.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(mine).to_contain_text("choose Run > Run All Cells")
        expect(mine.locator("button:enabled")).to_have_count(0)
        expect(acts(theirs)).to_contain_text("Its runner is silent")
        press(theirs, "Abort…")
        press(theirs, "Confirm: abort")
        expect(acts(theirs)).to_contain_text("Cancelled by")
        command(mine.page, "notebook:run-all-cells")
        expect(grid(mine.page, "Journal")).to_contain_text("cancelled")
        theirs.reload(wait_until="commit")
        expect(tile(theirs, "gpu-022")).to_be_visible()
        until(lambda: len(kernels()) == 1, "one kernel")


@pytest.mark.soak
def test_a_view_that_starts_late_still_draws_and_follows(run_all):
    page = run_all("10-console")
    before = page.late_models
    page.evaluate(
        f"() => {{ {NO_TIME_TO_START}; window.undo = () => AbortSignal.timeout = usual }}"
    )
    try:
        command(page, "notebook:run-all-cells")
        until(lambda: page.evaluate("1") and page.late_models > before)
    finally:
        page.evaluate("() => { window.undo() }")
    press(page, "Fleet")
    expect(page.get_by_text("GPUs in use").first).to_be_visible()
    tile(page, "gpu-023").click()
    expect(acts(page)).to_contain_text("on gpu-023")


@pytest.mark.soak
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("path", runbooks(), ids=lambda path: path.stem)
def test_every_runbook_draws_ten_times_of_ten_on_a_slow_cpu(run_all, lab, path):
    cells = json.loads(path.read_text())["cells"]
    views = sum("opskit-saved" in str(each) for cell in cells for each in cell.get("outputs", ()))
    figures = int(path.stem.startswith(("06", "07")))
    page = run_all(path.stem, run=False)
    slowing = lab.context.new_cdp_session(page)
    slowing.send("Emulation.setCPUThrottlingRate", {"rate": 4})
    try:
        for _ in range(10):
            command(page, "notebook:clear-all-cell-outputs")
            expect(page.locator(".opskit")).to_have_count(0)
            command(page, "notebook:run-all-cells")
            drawn = page.locator(".opskit:has(:is(h3, h4)):not(:has(.ok-canvas:disabled))")
            expect(drawn).to_have_count(views)
            expect(page.locator("[data-island]:empty, .ok-head:empty")).to_have_count(0)
            expect(page.locator(".barlayer:has(.point)")).to_have_count(figures)
    finally:
        slowing.detach()
