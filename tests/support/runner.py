"""`opskit runner` as a process, with exactly the rights that deploy/runner.yaml gives it."""

import contextlib
import json
import re
import subprocess
import sys

import urllib3
import yaml

from opskit.errors import Conflict
from opskit.sandbox.process import until
from tests.support.bed import LOCKS, ROOT

ACCOUNT = "system:serviceaccount:opskit-runner:opskit-runner"


def shipped(name):
    return list(yaml.safe_load_all((ROOT / "deploy" / name).read_text()))


def install_role(bed):
    """Returns a kubeconfig for its service account."""
    for each in shipped("runner.yaml"):
        if "Role" in each["kind"]:
            with contextlib.suppress(Conflict):
                bed.admin.create(each)
    rights = (
        ("watch", "nodes", ""),
        ("patch", "configmaps", LOCKS),
        ("create", "events", "default"),
    )
    asked = [dict(zip(("verb", "resource", "namespace"), each, strict=True)) for each in rights]
    until(lambda: all(bed._may(ACCOUNT, each) for each in asked), "RBAC to take effect")
    return bed.kubeconfig({"as": ACCOUNT})


class RunnerProcess:
    def __init__(self, environment, log, flags):
        self.log = log
        with log.open("w") as file:
            command = [sys.executable, "-m", "opskit", "runner", *flags]
            self.process = subprocess.Popen(command, env=environment, stderr=file)

    def lines(self, message=None):
        """Every whole line must be JSON."""
        lines = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [line for line in lines if message in (None, line["message"])]

    def get(self, path):
        port = until(lambda: self.lines("started"), "the runner")[0]["port"]
        response = urllib3.request("GET", f"http://127.0.0.1:{port}{path}", retries=False)
        return response.status, response.data.decode()

    def ready(self):
        until(lambda: self.get("/readyz")[0] == 200, "the runner to be ready")
        return self

    def metric(self, name):
        found = re.search(rf"(?m)^opskit_runner_{re.escape(name)} (\S+)", self.get("/metrics")[1])
        return float(found[1]) if found else 0

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def runner_processes(bed):
    """Gives a function that starts one, with settings as for `Bed.config`."""
    kubeconfig, started = install_role(bed), []

    def start(*flags, **settings):
        config = bed.config(**{"lease": 3, "poll": 0.3, **settings})
        environment = {"KUBECONFIG": str(kubeconfig), "OPSKIT_CONFIG": str(config)}
        log = bed.folder / f"runner-{len(started)}.log"
        started.append(RunnerProcess(environment, log, flags))
        return started[-1]

    try:
        yield start
    finally:
        for each in started:
            each.kill()
    assert [line for each in started for line in each.lines() if "Unexpected" in str(line)] == []
