"""Running JupyterLab, on the user's cluster or on the demo."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from opskit.cli.output import say
from opskit.cli.scaffold import STARTER, copy_missing, runbooks
from opskit.errors import InvalidInput, SandboxError
from opskit.sandbox.sandbox import Sandbox
from opskit.sandbox.stories.incidents import write_dumps

RECORDING = Path(__file__).with_name("demo.json.gz")
# It turns off the prompt about Jupyter's news, which covers a corner of the window.
_LAB_SETTINGS = Path(__file__).with_name("lab")
_OFFLINE = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def here(flags: list[str]) -> int:
    if not any(Path().glob("*.ipynb")):
        raise InvalidInput("This folder has no runbooks. Run `opskit init .`, or add --demo.")
    return _run(Path(), {}, flags)


def demo(flags: list[str]) -> int:
    folder = Path("opskit-demo")
    copy_missing([*runbooks(), STARTER / "rules.yaml"], folder)
    write_dumps(folder)
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(number, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="opskit-"))
        say("Starting the sandbox: a real control plane, with simulated machines.")
        try:
            sandbox = stack.enter_context(Sandbox(scratch))
            rules = json.dumps([str((folder / "rules.yaml").resolve())], ensure_ascii=False)
            sandbox.config.write_text(f"rules = {rules}\n{sandbox.config.read_text()}", "utf-8")
            environment = sandbox.environment | {"OPSKIT_FROM": ""}
        except SandboxError as error:
            say(f"{error}\nOpening a recording of the demo instead. It is read-only.")
            environment = {"OPSKIT_FROM": str(RECORDING), "KUBECONFIG": os.devnull}
        return _run(folder, environment, flags)


def _run(folder: Path, environment: dict[str, str], flags: list[str]) -> int:
    first = min(path.name for path in folder.glob("*.ipynb"))
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        *_OFFLINE,
        f"--LabApp.default_url=/lab/tree/{first}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")
    environment = {**os.environ, "JUPYTER_PREFER_ENV_PATH": "1", **environment}
    settings = (environment.get("JUPYTER_CONFIG_PATH"), str(_LAB_SETTINGS))
    environment["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, settings))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # In a session of its own, so that one Ctrl-C stops everything and asks nothing.
    with subprocess.Popen(
        [*command, *flags],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as lab:
        try:
            return lab.wait()
        except KeyboardInterrupt:
            lab.terminate()
            lab.wait()
            return 0
