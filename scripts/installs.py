"""Install the last commit outside the checkout, and use it as the README says.

From a git URL and from the wheel, it goes to a verdict and a verified reboot. The demo is opened
in a browser from each, and from the wheel without the sandbox and at the lower bounds.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from opskit.sandbox.process import until
from scripts.oldest import lower_bounds
from tests.support.browser import Lab, acts, chromium, fill_in, panel, press

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text().partition("## On your cluster")[2]
# A checkout on the path would be tested in the installed copy's place.
os.environ.pop("PYTHONPATH", None)


def install(folder, *arguments):
    if not (folder / "venv").exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [folder / "venv/bin/pip", "install", "-q", "--no-compile"]
    subprocess.run([*pip, *arguments], check=True)
    return folder / "venv/bin/opskit"


def follow_the_readme(program):
    """Its own lines, but for the install and for JupyterLab, which `demo` opens."""
    folder = program.parents[2]
    start = re.search(r"`(eval .*?)`", README)[1]
    shell, python = (
        re.search(rf"```{kind}\n(.*?)```", README, re.DOTALL)[1] for kind in ("sh", "python")
    )
    commands = [line.replace(" && opskit lab", "") for line in shell.splitlines()[1:]]
    (folder / "example.py").write_text(python)
    script = [f"trap 'opskit sandbox down --dir {folder}/sandbox' EXIT", start, *commands]
    said = subprocess.run(
        ["bash", "-ec", "\n".join([*script, f"python {folder}/example.py"])],
        cwd=folder,
        env=os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    for expected in ("research/llama-70b: node.", *re.findall(r"^# (.*)", python, re.MULTILINE)):
        assert expected in said, said
    print(f"{folder.name}: the README leads to a verdict and a verified reboot", flush=True)


def demo(browser, program, live):
    folder = program.parents[2] / ("work" if live else "recorded")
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
    print(f"{folder.parent.name}: the {'live' if live else 'recorded'} demo works", flush=True)


with tempfile.TemporaryDirectory() as name, chromium() as browser:
    scratch = Path(name)
    url = f"git+file://localhost{ROOT}"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, url], check=True
    )
    (wheel,) = scratch.glob("*.whl")
    program = install(scratch / "git", f"opskit[sandbox] @ {url}")
    follow_the_readme(program)
    demo(browser, program, live=True)
    demo(browser, install(scratch / "wheel", wheel), live=False)
    follow_the_readme(install(scratch / "wheel", f"{wheel}[sandbox]"))
    demo(browser, install(scratch / "wheel-at-lower-bounds", wheel, *lower_bounds()), live=True)
