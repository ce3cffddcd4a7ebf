"""Real JupyterLab in real Chromium."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from opskit.cli.scaffold import copy_missing, runbooks
from opskit.sandbox.process import free_ports, until

expect.set_options(timeout=90_000)
QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class NoBrowser(Exception):
    pass


@contextlib.contextmanager
def chromium():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        path = next(found, playwright.chromium.executable_path)
        if not Path(path).exists():
            raise NoBrowser("NO BROWSER: install Chromium, or run `make browser`")
        with playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
            yield browser


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Lab:
    """`opskit lab` in a folder of runbooks. Each `open` gets a new kernel, on one page."""

    def __init__(
        self, browser, folder, environment, flags=(), program=(sys.executable, "-m", "opskit")
    ):
        self.context, self.folder = browser.new_context(), Path(folder)
        self._page = None
        self.problems = []
        copy_missing(runbooks(), self.folder)
        self.url, self.token = f"http://127.0.0.1:{free_ports(1)[0]}", secrets.token_hex()
        private = self.folder / ".jupyter"
        folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        self.settings = private / "settings"
        environment = {**os.environ, **dict.fromkeys(folders, str(private)), **environment}
        environment |= {"JUPYTERLAB_SETTINGS_DIR": str(self.settings), "JUPYTER_TOKEN": self.token}
        flags = [*flags, "--no-browser", "--ip=127.0.0.1", f"--port={urlsplit(self.url).port}"]
        with (self.folder / "lab.log").open("w") as log:
            self.process = subprocess.Popen(
                [*program, "lab", *flags, "--expose-app-in-browser"],
                cwd=folder,
                env=environment,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        until(
            lambda: self.process.poll() is not None or listens(urlsplit(self.url).port),
            "JupyterLab",
            300,
        )
        assert self.process.poll() is None, (self.folder / "lab.log").read_text()
        return self

    def __exit__(self, *_):
        self.context.close()
        self.process.terminate()
        self.process.wait()

    def _set(self, plugin, **values):
        path = self.settings / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))

    @contextlib.contextmanager
    def open(self, name, width=1280, height=2600):
        page = self._page = self._page or self._load(name)
        page.set_viewport_size({"width": width, "height": height})
        page.on("console", page.on_console)
        page.evaluate("(path) => { jupyterapp.commands.execute('docmanager:open', {path}) }", name)
        idle(page, name)
        try:
            command(page, "notebook:run-all-cells")
            expect(page.locator(".opskit-saved:visible")).to_have_count(0)
            failures = "[data-mime-type$=stderr], [data-mime-type$=error]"
            expect(page.locator(f".jp-OutputArea-output:is({failures})")).to_have_count(0)
            yield page
        finally:
            page.remove_listener("console", page.on_console)
            page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
            page.evaluate("jupyterapp.shell.currentWidget.dispose()")

    def _load(self, name):
        self._set("apputils-extension/themes", theme="JupyterLab Light")
        self._set("apputils-extension/notification", fetchNews="false")
        self._set("notebook-extension/tracker", windowingMode="none")
        self._set("docmanager-extension/plugin", autosave=False)
        page = self.context.new_page()
        watch(page, self.problems)
        page.set_default_timeout(90_000)
        page.goto(f"{self.url}/lab/tree/{name}?token={self.token}")
        idle(page, name)
        command(page, "application:toggle-left-area")
        page.remove_listener("console", page.on_console)
        return page


def watch(page, problems):
    def on_console(message):
        if message.type == "error":
            problems.append(f"console: {message.text} ({message.location['url']})")

    def on_request(request):
        if request.url.startswith("http") and urlsplit(request.url).hostname != "127.0.0.1":
            problems.append(f"request: {request.url}")

    page.on_console = on_console
    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", lambda error: problems.append(f"exception: {error}"))
    page.on(
        "dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss())
    )


def idle(page, name):
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
    page.wait_for_function(f"(name) => {session}?.path === name", arg=name)
    page.wait_for_function(f"{session}?.isReady && {session}.session?.kernel?.status === 'idle'")
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def command(page, name):
    page.evaluate("async (name) => { await jupyterapp.commands.execute(name) }", name)


def panel(page, title):
    return page.locator(f".opskit:has(> .ok-view h3:text-is('{title}')):visible")


def grid(scope, title):
    return scope.get_by_role("grid", name=title, exact=True)


def row(scope, title, text):
    """Filters the table first, since rows out of view are not drawn."""
    scope.get_by_label(f"Filter {title}", exact=True).fill(text)
    expect(grid(scope, title).locator(".ok-line").filter(has_not_text=text)).to_have_count(0)
    return grid(scope, title).locator(".ok-line", has_text=text).first


def plot(scope, title):
    return scope.locator(".js-plotly-plot:visible", has_text=title)


def marker_of(figure, node):
    """The middle of the node's topmost marker in the window, or None while it has none."""
    find = """(figure, node) => {
        const markers = [...figure.querySelectorAll(".scatterlayer .point")];
        const marker = markers.findLast((each) => each.__data__.data === node);
        marker?.scrollIntoView({ block: "center", behavior: "instant" });
        const box = marker?.getBoundingClientRect();
        return box && [box.x + box.width / 2, box.y + box.height / 2];
    }"""
    return figure.evaluate(find, node)


def point_at(figure, node):
    """Follows the node's marker, which moves as the page fills, until the tooltip names it."""

    def arrived():
        place = marker_of(figure, node)
        if place is None:
            return None
        figure.page.mouse.move(*place)
        named = node in figure.locator(".hoverlayer").text_content()
        return place if named and marker_of(figure, node) == place else None

    return until(arrived, f"the tooltip of {node}")


def press(scope, label):
    scope.get_by_role("button", name=label, exact=True).click()


def fill_in(scope, target, reason="a test"):
    scope.get_by_label("Reason").fill(reason)
    scope.get_by_label(f"Type {target}").fill(target)
    return scope.get_by_role("button", name="Confirm:")
