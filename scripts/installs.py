"""Install the last commit outside the checkout, and run the demo in a browser.

From a git URL with the sandbox extra; from the wheel without it; and at the declared lower bounds.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from playwright.sync_api import expect

from opskit.sandbox.process import until
from tests.support.browser import Lab, acts, chromium, fill_in, panel, press

ROOT = Path(__file__).parent.parent


def install(folder, *arguments):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run(
        [folder / "venv/bin/pip", "install", "-q", "--no-compile", *arguments], check=True
    )
    return folder / "venv/bin/opskit"


def demo(browser, program, live):
    folder = program.parents[2] / "work"
    with (
        Lab(browser, folder, {}, ["--demo"], [program]) as lab,
        lab.open("01-job-triage.ipynb") as page,
    ):
        expect(panel(page, "Job triage")).to_contain_text("gpu-017 killed it")
        if live:
            press(page, "Reboot")
            fill_in(page, "gpu-017").click()
        expect(acts(page)).to_contain_text("Verified." if live else "This is a recording")
    assert lab.problems == []
    assert ("Opening a recording" in (folder / "lab.log").read_text()) != live
    until(lambda: str(folder.parent) not in subprocess.getoutput("ps -eww -o args"), "Lab to end")
    print(f"{folder.parent.name}: the demo works", flush=True)


with tempfile.TemporaryDirectory() as name, chromium() as browser:
    scratch, url = Path(name), f"git+file://localhost{ROOT}"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        r for e in ("aws", "cel-native", "sandbox") for r in project["optional-dependencies"][e]
    ]
    lowest = [re.sub(r">=([\d.]+).*", r"==\1", each) for each in project["dependencies"] + extras]
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, url], check=True
    )
    (wheel,) = scratch.glob("*.whl")
    demo(browser, install(scratch / "git", f"opskit[sandbox] @ {url}"), live=True)
    demo(browser, install(scratch / "wheel", wheel), live=False)
    demo(browser, install(scratch / "wheel-at-lower-bounds", wheel, *lowest), live=True)
