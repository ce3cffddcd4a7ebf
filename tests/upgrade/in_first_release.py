"""Run by path, with the first release as the folder and the package. Orders come as JSON.

An order is `[kind, nodes, options, writes]`, and dies after that many writes, or `[id]` to resume.
"""

import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import opskit
from opskit.errors import OpskitError
from opskit.remediation import resume
from tests.support.faults import Killed, die_at


def begin(cluster, kind, nodes, options, most_writes):
    planner = opskit.plan if isinstance(nodes, str) else opskit.plan_rollout
    plan = planner(cluster, kind, nodes, reason="upgrade", **options)
    writes = die_at(cluster, most_writes, after=True)
    with contextlib.suppress(Killed):
        plan.run()
    return {"id": plan.id, "writes": len(writes)}


def carry_out(order):
    cluster = opskit.connect()
    try:
        if len(order) == 1:
            return {"state": resume(cluster, order[0]).wait().state}
        return begin(cluster, *order)
    except OpskitError as error:
        return {"error": str(error)}


assert Path(opskit.__file__).is_relative_to(Path.cwd()), "This is not the first release"
with ThreadPoolExecutor(8) as pool:
    json.dump(list(pool.map(carry_out, json.load(sys.stdin))), sys.stdout)
