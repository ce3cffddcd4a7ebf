"""Judging one large failed job from a dump with logs. Usage: python -m benchmarks.big_job"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import opskit
from tests.support.incidents import ECC, TIMEOUT, Rank, closed_by, marked, stamped, write_dump

LOG_BYTES = 200_000
_FRAME = '  File "/opt/venv/lib/python3.11/site-packages/torch/nn/module.py", line 1751, in call\n'
_CHATTER = "host:41:77 [3] NCCL INFO Channel {n:02}/0 : 3[3] -> 4[4] via P2P/CUMEM/read"


def log_of(index, guilty, progress):
    """Without `progress` no line shows any, so all of the log has to be searched."""
    rng = random.Random(index)
    line = "step {n} | loss {x:.4f} | grad norm {x:.3f} | lr 3.0e-04" if progress else _CHATTER
    body = stamped(-900, "\n".join(line.format(n=n, x=rng.random()) for n in range(100)))
    ranks = range(8 * index, 8 * index + 8)
    last = (ECC if guilty else closed_by(0) if rank % 2 else TIMEOUT for rank in ranks)
    end = "".join(
        stamped(-30 if guilty else -5, f"{_FRAME * 12}[rank{rank}]: {error}")
        for rank, error in zip(ranks, last, strict=True)
    )
    return body * ((LOG_BYTES - len(end)) // len(body) + 1) + end


def write(folder, pods, form):
    logs = [log_of(n, n == pods - 2, form != "folder, no progress lines") for n in range(pods)]
    if form != "one file":
        return write_dump(folder, [Rank(log, ended=n % 60) for n, log in enumerate(logs)])
    write_dump(folder, [Rank(ended=n % 60) for n in range(pods)])
    with (folder / "all.json").open("a") as file:
        file.writelines(["\n", *(marked(f"train-{n}", log) for n, log in enumerate(logs))])
    return folder / "all.json"


def measure(work, path):
    """In this process, after its imports. Loading the dump is part of the time."""
    call, began = getattr(opskit, work), time.perf_counter()
    cluster = opskit.load(path)
    if work == "investigate":
        found = call(cluster, "ml", "train")
        first = found.suspects["node"][0]
        assert f"Read the logs of {len(cluster.pods()):} of" in repr(found)
    else:
        first = call(cluster)["node"][0]
    assert first == f"n{len(cluster.pods()) - 2}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([time.perf_counter() - began, peak]))


def timed(work, path):
    command = [sys.executable, "-m", "benchmarks.big_job", work, path]
    return sorted(json.loads(subprocess.check_output(command)) for _ in range(3))[1]


if __name__ == "__main__" and len(sys.argv) == 3:
    measure(*sys.argv[1:])
elif __name__ == "__main__" and len(sys.argv) == 4:
    print(write(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]))
elif __name__ == "__main__":
    for form in ("folder", "folder, no progress lines", "one file"):
        with tempfile.TemporaryDirectory() as scratch:
            # Written by a child, because a process's peak memory is inherited by those it starts.
            command = [sys.executable, "-m", "benchmarks.big_job"]
            paths = [
                subprocess.check_output(
                    [*command, f"{scratch}/{n}", str(n), form], text=True
                ).strip()
                for n in (512, 2048)
            ]
            for work in ("investigate", "repeat_offenders"):
                (small, _), (large, peak) = (timed(work, path) for path in paths)
                print(
                    f"{form}, {work}: {large:.1f} s, {peak:.0f} MB; {large / small:.1f}x 512 pods"
                )
