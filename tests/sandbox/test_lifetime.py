"""The sandbox starts, shares a machine with another, and leaves nothing behind."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import opskit
from opskit.errors import SandboxError
from opskit.sandbox import programs
from opskit.sandbox.process import free_ports, until
from opskit.testing import Sandbox

pytestmark = pytest.mark.e2e


def processes_in(folder):
    listing = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    return [line for line in listing.splitlines() if str(folder) in line]


def command(verb, folder):
    words = [sys.executable, "-m", "opskit", "sandbox", verb, "--dir", folder]
    return subprocess.run(words, capture_output=True, text=True)


@pytest.mark.soak
def test_up_beside_another_and_down(sandbox, tmp_path):
    folder = tmp_path / "second"
    try:
        assert command("up", folder).stdout.startswith("export KUBECONFIG=")
        with opskit.connect(folder / "kubeconfig", config=folder / "opskit.toml") as second:
            assert (len(second.nodes()), second.writable) == (64, True)
            assert second.server != sandbox.connect().server
        assert "A sandbox is running" in command("up", folder).stderr
        assert (
            sum("kube-apiserver" in line and "/bin/sh" not in line for line in processes_in(folder))
            == 1
        )
    finally:
        assert command("down", folder).stdout == "Stopped.\n"
    until(lambda: not processes_in(folder))
    assert command("down", folder).stdout == "It was not running.\n"


def test_the_servers_die_with_a_killed_parent(tmp_path):
    script = (
        "import sys; from opskit.testing import Sandbox; s = Sandbox(sys.argv[1], "
        "fleet=False).start(); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "s"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as parent:
        parent.stdout.readline()
        assert len(processes_in(tmp_path / "s")) > 4
        parent.send_signal(signal.SIGKILL)
    until(lambda: not processes_in(tmp_path / "s"))


def test_everything_listens_on_loopback(sandbox):
    sockets = set()
    for pid in (os.getpid(), *(process.pid for process in sandbox._plane.processes.values())):
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with contextlib.suppress(OSError):
                sockets.add(str(descriptor.readlink()))
    tables = (path.read_text().splitlines()[1:] for path in Path("/proc/net").glob("tcp*"))
    entries = [line.split() for table in tables for line in table]
    listening = [
        e[1].partition(":")[0] for e in entries if e[3] == "0A" and f"socket:[{e[9]}]" in sockets
    ]
    assert len(listening) >= 5 or sys.platform != "linux"
    assert all(address.endswith("0100007F") for address in listening)


def test_it_overwrites_no_file_of_yours(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")
    with pytest.raises(SandboxError, match="would overwrite"):
        Sandbox(tmp_path).start()
    assert (tmp_path / "kubeconfig").read_text() == "mine"


def test_programs_on_path_come_first_and_without_any_it_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(SandboxError, match="`sandbox` extra"):
        programs.find_programs()
    for name in programs.NAMES:
        (tmp_path / name).touch(0o700)
    assert programs.find_programs()["etcd"] == str(tmp_path / "etcd")


def test_sandboxes_that_start_together_get_different_ports():
    ports = [port for _ in range(200) for port in free_ports(3)]
    assert len(set(ports)) == len(ports)
