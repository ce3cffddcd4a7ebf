"""The manual's pictures. Given a folder, it also saves every runbook in both themes and widths."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from opskit.cli.scaffold import runbooks
from opskit.testing import Sandbox
from tests.support.browser import Lab, chromium, fill_in, panel, press

IMAGES = Path(__file__).parent.parent / "docs" / "images"


def drawn(page):
    expect(page.locator(".js-plotly-plot:visible:not(:has(.point))")).to_have_count(0)
    page.wait_for_timeout(1000)


def survey(lab, folder):
    for path in runbooks():
        with lab.open(path.name, height=3200) as page:
            for theme, width in (("Light", 1280), ("Light", 1920), ("Dark", 1920), ("Dark", 1280)):
                change = "jupyterapp.commands.execute('apputils:change-theme', {theme})"
                page.evaluate(f"(theme) => {change}", f"JupyterLab {theme}")
                page.locator(f"body[data-jp-theme-name$={theme}]").wait_for(state="attached")
                page.locator("#jupyterlab-splash").wait_for(state="detached")
                page.set_viewport_size({"width": width, "height": 3200})
                drawn(page)
                bottom = page.locator(".jp-Cell").last.bounding_box()
                area = {"x": 0, "y": 0, "width": width, "height": bottom["y"] + bottom["height"]}
                page.screenshot(path=folder / f"{path.stem}-{theme}-{width}.png", clip=area)


def manual(lab):
    with lab.open("01-job-triage.ipynb") as page:
        drawn(page)
        panel(page, "Job triage").screenshot(path=IMAGES / "triage.png")
        act = panel(page, "Act")
        press(act, "Reboot")
        confirm = fill_in(act, "gpu-017", "INC-4211: XID 79")
        act.screenshot(path=IMAGES / "plan.png")
        confirm.click()
        expect(act).to_contain_text("Verified.")
        act.screenshot(path=IMAGES / "verified.png")


with (
    tempfile.TemporaryDirectory() as scratch,
    Sandbox(Path(scratch, "sandbox")) as sandbox,
    chromium() as browser,
    Lab(browser, Path(scratch, "runbooks"), sandbox.environment) as lab,
):
    if sys.argv[1:]:
        survey(lab, Path(sys.argv[1]))
    else:
        manual(lab)
    sys.exit("\n".join(lab.problems) or None)
