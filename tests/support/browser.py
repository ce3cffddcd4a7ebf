"""Real JupyterLab in real Chromium."""

import contextlib
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import expect, sync_playwright

from opskit.cli.scaffold import copy_missing, runbooks
from opskit.sandbox.process import free_ports, until

PATIENCE_MS = 90_000
LAPTOP = {"width": 1280, "height": 800}
expect.set_options(timeout=PATIENCE_MS)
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
    """`opskit lab` in a folder of runbooks, on a laptop's screen and with no setting changed."""

    def __init__(
        self, browser, folder, environment, flags=(), program=(sys.executable, "-m", "opskit")
    ):
        self.context, self.folder = browser.new_context(viewport=LAPTOP), Path(folder)
        self.page = None
        self.problems = []
        copy_missing(runbooks(), self.folder)
        self.url, self.token = f"http://127.0.0.1:{free_ports(1)[0]}", secrets.token_hex()
        environment = private_jupyter(self.folder) | environment | {"JUPYTER_TOKEN": self.token}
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

    @contextlib.contextmanager
    def open(self, name, *, run=True):
        """With a new kernel. All share one page, which is slow to load."""
        page = self.page = self.page or self._load(name)
        page.on("console", page.on_console)
        page.evaluate("(path) => { jupyterapp.commands.execute('docmanager:open', {path}) }", name)
        idle(page, name)
        try:
            if run:
                run_all(page)
            yield page
        finally:
            page.remove_listener("console", page.on_console)
            page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
            page.evaluate("jupyterapp.shell.currentWidget.dispose()")

    def kernels(self):
        children = psutil.Process(self.process.pid).children(recursive=True)
        with contextlib.suppress(psutil.Error):  # One has just ended.
            return [each for each in children if "ipykernel_launcher" in each.cmdline()]
        return self.kernels()

    def _load(self, name):
        page = self.context.new_page()
        watch(page, self.problems)
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{self.url}/lab/tree/{name}?token={self.token}")
        idle(page, name)
        page.remove_listener("console", page.on_console)
        return page


def private_jupyter(folder):
    """An environment in which Jupyter finds none of the developer's settings, and leaves none."""
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    return {**os.environ, **dict.fromkeys(names, str(folder / ".jupyter"))}


@contextlib.contextmanager
def voila(folder, environment):
    """Serves the console, and gives its address and a function that lists its kernels."""
    port = free_ports(1)[0]
    console = next(path for path in runbooks() if path.stem == "10-console")
    copy_missing([console], folder)
    flags = ("--no-browser", "--Voila.ip=127.0.0.1", f"--port={port}")
    command = [sys.executable, "-m", "voila", console.name, *flags]
    with subprocess.Popen(command, cwd=folder, env=private_jupyter(folder) | environment) as server:
        try:
            until(lambda: listens(port), "Voilà")
            yield f"http://127.0.0.1:{port}", psutil.Process(server.pid).children
        finally:
            server.terminate()


def run_all(page):
    command(page, "notebook:run-all-cells")
    expect(page.locator(".opskit-saved:visible")).to_have_count(0)
    failures = "[data-mime-type$=stderr], [data-mime-type$=error]"
    expect(page.locator(f".jp-OutputArea-output:is({failures})")).to_have_text([])


def set_theme(page, theme):
    change = "(theme) => jupyterapp.commands.execute('apputils:change-theme', {theme})"
    page.evaluate(change, f"JupyterLab {theme}")
    page.locator(f"body[data-jp-theme-name$={theme}]").wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def watch(page, problems):
    def on_console(message):
        # JupyterLab logs this, some time later, for a notebook that is reopened with no kernel.
        if message.type == "error" and "widget model not found" not in message.text:
            problems.append(f"console: {message.text} ({message.location['url']})")

    def on_request(request):
        if request.url.startswith("http") and urlsplit(request.url).hostname != "127.0.0.1":
            problems.append(f"request: {request.url}")

    def on_error(error):
        # anywidget throws this on a busy machine, and opskit's views do not depend on it.
        if "Failed to initialize model" in str(error):
            page.late_models += 1
        else:
            problems.append(f"exception: {error}")

    def on_dialog(dialog):
        if dialog.type != "beforeunload":
            problems.append(f"dialog: {dialog.message}")
        dialog.accept()

    page.on_console, page.late_models = on_console, 0
    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", on_error)
    page.on("dialog", on_dialog)


def idle(page, name):
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
    page.wait_for_function(f"(name) => {session}?.path === name", arg=name)
    page.wait_for_function(f"{session}?.isReady && {session}.session?.kernel?.status === 'idle'")
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def command(page, name):
    page.evaluate("async (name) => { await jupyterapp.commands.execute(name) }", name)


def panel(page, title):
    """A header's title goes on with its cluster's UID."""
    heading = page.locator("h3", has_text=re.compile(rf"^{re.escape(title)}( \(\w+\))?$"))
    return page.locator(".opskit", has=heading)


def figure(page):
    """Plotly's extension briefly draws a second copy, off screen, to make a PNG of it."""
    return page.locator(".opskit-figure")


def acts(scope):
    return scope.get_by_role("group", name="Act", exact=True)


def grid(scope, title):
    return scope.get_by_role("grid", name=title, exact=True)


def row(scope, title, text):
    """Filters the table first, since rows out of view are not drawn."""
    scope.get_by_role("textbox", name=f"Filter {title}", exact=True).fill(text)
    expect(grid(scope, title).locator(".ok-line").filter(has_not_text=text)).to_have_count(0)
    return grid(scope, title).locator(".ok-line", has_text=text).first


def pick(scope, title, text, **options):
    """Clicks a row beside its links."""
    line = row(scope, title, text)
    line.locator("[role=gridcell]:not(:has(a))").first.click(**options)
    return line


def tile(scope, node):
    return scope.get_by_role("button", name=f"{node}: ")


def press(scope, label):
    scope.get_by_role("button", name=label, exact=True).click()


def enter(scope, label, text):
    field = scope.get_by_role("textbox", name=label, exact=True)
    field.fill(text)
    field.press("Enter")


def fill_in(scope, target, reason="a test"):
    confirm = scope.get_by_role("button", name="Confirm:")
    expect(confirm).to_be_enabled()
    scope.get_by_label("Reason").fill(reason)
    scope.get_by_label(f"Type {target} to confirm").fill(target)
    return confirm


def act(scope, button, target, result):
    bar = acts(scope)
    expect(bar).to_contain_text(f"on {target}" if "nodes" not in target else ", ")
    press(bar, button)
    fill_in(bar, target).dblclick()
    expect(bar).to_contain_text(result)
