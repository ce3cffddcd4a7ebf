"""The first release itself, taken from git and run in another process."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.bed import ROOT

COMMIT = "400c59a"


def check_out(folder):
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return folder


def run_in(release, bed, orders, **settings):
    """See `in_first_release.py` for the orders."""
    config = bed.config(**{"lease": 2, "poll": 0.3, **settings})
    newer = r'(?m)"cluster_uid" = "[^"]*",? ?|^burn_in = .*'
    config.write_text(re.sub(newer, "", config.read_text()))
    ours = {"PYTHONPATH": release, "KUBECONFIG": bed.sandbox.kubeconfig, "OPSKIT_CONFIG": config}
    answers = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("in_first_release.py")],
        input=json.dumps(orders).encode(),
        cwd=release,
        env=os.environ | ours,
    )
    return json.loads(answers)
