"""The manual's pictures. Given a folder, it also saves every runbook in both themes and widths."""

import itertools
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
    page.wait_for_timeout(2500)


def survey(lab, folder, only):
    looks = itertools.product(runbooks(), ("Light", "Dark"), (1280, 1920))
    for path, theme, width in looks:
        name = f"{path.stem}-{theme}-{width}"
        if all(word in name for word in only):
            with lab.open(path.name, width, 3200, theme) as page:
                drawn(page)
                bottom = page.locator(".jp-Cell").last.bounding_box()
                area = {"x": 0, "y": 0, "width": width, "height": bottom["y"] + bottom["height"]}
                page.screenshot(path=folder / f"{name}.png", clip=area)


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
        survey(lab, Path(sys.argv[1]), sys.argv[2:])
    else:
        manual(lab)
    sys.exit("\n".join(lab.problems) or None)
