"""The views in a browser at 1280 by 800. Usage: python -m benchmarks.screens [PART...]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import fleet
from benchmarks.speed import serve
from opskit.cli.scaffold import runbooks
from opskit.sandbox import manifests as m
from opskit.testing import Sandbox
from tests.support.browser import Lab, chromium, grid, panel, row

ROUNDS = 5


def shows(scope, text):
    """Looks on every frame, where Playwright's own waits look ever more rarely."""
    has = "([element, text]) => element.textContent.includes(text)"
    scope.page.wait_for_function(has, arg=[scope.element_handle(), text])


def triage(folder):
    name, times, sizes, frames = "01-job-triage.ipynb", [], [], []
    verdict = "document.querySelector('.ok-notice.ok-headline')?.textContent.includes('killed it')"
    with (
        Sandbox(folder / "sandbox") as sandbox,
        chromium() as chrome,
        Lab(chrome, folder / "triage", sandbox.environment) as lab,
    ):
        with lab.open(name, run=False) as page:
            page.on(
                "websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f))
            )
        for _ in range(ROUNDS):
            with lab.open(name, run=False) as page:
                frames.clear()
                began = time.perf_counter()
                page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
                page.wait_for_function(verdict)
                times.append(time.perf_counter() - began)
                grid(page, "Journal").wait_for()
                page.wait_for_timeout(2000)
                sizes.append(sum(map(len, frames)))
        print(
            f"Run All to the verdict: {statistics.median(times):.1f} s, worst {max(times):.1f} s; "
            f"at most {max(sizes) / 1000:.0f} kB from the kernel"
        )
        command = [sys.executable, "-m", "papermill", runbooks()[0], folder / "out.ipynb"]
        subprocess.run(
            command, env=os.environ | sandbox.environment, capture_output=True, check=True
        )
        print(f"papermill's output: {(folder / 'out.ipynb').stat().st_size / 1000:.0f} kB")


def live(folder):
    plane, kubeconfig = serve(folder, 5000, 0)
    (settings := folder / "opskit.toml").touch()
    environment = {"KUBECONFIG": kubeconfig, "OPSKIT_CONFIG": str(settings)}
    with (
        chromium() as chrome,
        Lab(chrome, folder / "live", environment) as lab,
        lab.open("02-fleet-health.ipynb") as page,
    ):
        view = panel(page, "Fleet health")
        print("On a live cluster of 5,000 nodes")
        gestures(view)
        line, times = row(view, "Nodes", "gpu-02500"), []
        for turn in range(12):
            page.wait_for_timeout(2000)
            began = time.perf_counter()
            plane.admin.set_conditions("gpu-02500", m.condition("Ready", str(bool(turn % 2))))
            shows(line, "healthy" if turn % 2 else "failed")
            times.append(time.perf_counter() - began)
        print(f"  node change to row: {statistics.median(times):.2f} s, worst {max(times):.2f} s")
    plane.stop()


def recording(folder):
    environment = {"OPSKIT_FROM": str(fleet.write(folder / "5000.json", 5000, 150000))}
    with chromium() as chrome, Lab(chrome, folder / "recorded", environment) as lab:
        print("On a recording of 5,000 nodes and 150,000 pods, from the address bar")
        began = time.perf_counter()

        def lap(what):
            print(f"  {what}: {time.perf_counter() - began:.1f} s")

        with lab.open("02-fleet-health.ipynb", run=False) as page:
            lap("JupyterLab and a kernel")
            page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
            grid(page, "Nodes").wait_for()
            lap("the map and the table of nodes")
            grid(page, "Matches and errors").wait_for()
            lap("every cell")
            gestures(panel(page, "Fleet health"))


def gestures(view):
    """From the input event to the page having changed, timed in the page."""
    table = grid(view, "Nodes")
    stopwatch = """(element, [event, done]) => { window.lap = new Promise((resolve) => {
        const finished = new Function("view", `return ${done}`);
        element.addEventListener(event, () => {
            const began = performance.now();
            const look = () => finished(element) ? resolve(performance.now() - began)
                                                 : requestAnimationFrame(look);
            requestAnimationFrame(look);
        }, { once: true, capture: true });
    }) }"""

    def lap(event, done, gesture):
        view.page.wait_for_timeout(500)
        view.evaluate(stopwatch, [event, done])
        gesture()
        return view.page.evaluate("window.lap") / 1000

    times = {"sort": [], "filter": [], "select": [], "select on the map": []}
    for turn in range(ROUNDS):
        name, order = f"gpu-0{4000 + turn}", "descending" if turn % 2 else "ascending"
        header = table.get_by_role("columnheader", name="health")
        times["sort"].append(
            lap("click", f"view.querySelector('[aria-sort={order}]')", header.click)
        )
        only = f"view.querySelector('.ok-body').textContent.startsWith('{name}')"
        box = view.get_by_label("Filter Nodes")
        times["filter"].append(lap("input", only, lambda: box.fill(name)))  # noqa: B023
        aimed = "view.querySelector('.ok-act').textContent.includes('on {}')"
        tick = table.locator(".ok-line [role=gridcell]").nth(1)
        times["select"].append(lap("mouseup", aimed.format(name), tick.click))
        box.fill("")
        tile = view.locator(".ok-rack .ok-tile").nth(turn)
        on_map = aimed.format(tile.get_attribute("data-key"))
        times["select on the map"].append(lap("click", on_map, tile.click))
    for what, laps in times.items():
        print(f"  {what}: {statistics.median(laps):.2f} s, worst {max(laps):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (triage, live, recording):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(scratch))
