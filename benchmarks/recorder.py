"""The recorder on a real API server with 5,000 nodes. Usage: python -m benchmarks.recorder"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import urllib3

import opskit
from benchmarks import cold
from opskit.cluster.cases import case_files
from opskit.sandbox.process import until


def memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    now, peak = (int(re.search(rf"{key}:\s+(\d+)", status)[1]) / 1024 for key in ("VmRSS", "VmHWM"))
    return f"{now:.0f} MB, at most {peak:.0f} MB"


def is_idle(url):
    text = urllib3.request("GET", f"{url}/metrics").data.decode()
    return "opskit_recorder_waiting_jobs 0.0" in text and "opskit_recorder_files 0.0" not in text


with tempfile.TemporaryDirectory() as scratch, cold.cluster(Path(scratch)) as kubeconfig:
    folder, began = Path(scratch, "cases"), time.monotonic()
    # The fleet's failures are dated months ago.
    command = [sys.executable, "-m", "opskit", "record", folder, "--max-days", "3650"]
    environment = {"KUBECONFIG": str(kubeconfig), "OPSKIT_CONFIG": os.devnull}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            url = re.search(r"http://\S+(?=/readyz)", process.stdout.readline())[0]
            print(f"Watching after {time.monotonic() - began:.0f} s: {memory(process)}")
            until(lambda: is_idle(url), "the recorder to catch up", 1800)
            files = case_files(folder)
            size = sum(file.path.stat().st_size for file in files) / 2**20
            done = f"{len(files)} cases of {size:.0f} MB after {time.monotonic() - began:.0f} s"
            print(f"{done}: {memory(process)}")
        finally:
            process.kill()
    for job in cold.JOBS:
        (file,) = (file for file in files if file.name.job == job.name)
        why = opskit.investigate(opskit.load(file.path), job.namespace, job.name)
        print(job.name, why.verdict, why.suspects["node"][0] == job.nodes[job.guilty], why.caveats)
