"""A failed job as `kubectl cluster-info dump` would save it. Pod N is `train-N`, on node `nN`."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import opskit
from opskit.sandbox import manifests as m
from tests.support.objects import as_list, at, node, pod

BEGAN = -7200
INDEX = "batch.kubernetes.io/job-completion-index"
TIMEOUT = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
OWN = "[rank9]: KeyError: 'labels'"
CRASH = "failed (exitcode: -11) local_rank: 0 (pid: 4) of binary: python"
STEPS = "".join(f"step {n} loss 2.5\n" for n in range(5))


@dataclass
class Rank:
    """One pod. With no `exit` it still runs, and with no `log` the dump lacks one."""

    log: str | None = None
    exit: int | None = 1
    ended: float = 0
    reason: str = ""
    status: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    gpus: int = 8


def stamped(seconds, text):
    return "".join(f"{at(seconds):%Y-%m-%dT%H:%M:%S.%f}Z {line}\n" for line in text.splitlines())


def kernel(text, seconds=-20):
    return "".join(
        f"{at(seconds):%Y-%m-%dT%H:%M:%S},000000+00:00 {line}\n" for line in text.splitlines()
    )


def closed_by(index):
    return f"NCCL WARN socketProgress: Connection closed by remote peer 10.0.0.{index}<4000>"


def no_answer_from(index):
    return f"NCCL WARN NET/IB : Got completion from peer 10.0.0.{index}<4000> with error 12"


def xid(code, seconds, action="RESTART_BM"):
    return m.xid("n", code, "trouble", action, at(seconds))


def member(index, rank, began=BEGAN, job="train"):
    status = m.running(at(began))
    if rank.exit is not None:
        status = m.exited(rank.exit, rank.reason, at(began), at(rank.ended))
    labels = {"job-name": job, INDEX: str(index)} | rank.labels
    status |= {"podIP": f"10.0.0.{index}"} | rank.status
    return pod(
        f"{job}-{index}", f"n{index}", labels, status, rank.gpus, creationTimestamp=m.at(at(began))
    )


def marked(name, text, container="main"):
    about = f"logs for container {container} of pod ml/{name} ====\n"
    return f"==== START {about}{text}==== END {about}"


def write_dump(folder, ranks, *objects, began=BEGAN):
    """An object takes the place of the healthy Node of its name."""
    nodes = {f"n{index}": node(f"n{index}") for index in range(len(ranks))}
    nodes |= {each["metadata"]["name"]: each for each in objects if each["kind"] == "Node"}
    others = [each for each in objects if each["kind"] != "Node"]
    pods = [member(index, rank, began) for index, rank in enumerate(ranks)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "all.json").write_text(json.dumps(as_list(*nodes.values(), *pods, *others)))
    for index, rank in enumerate(ranks):
        if rank.log is not None:
            (path := folder / "ml" / f"train-{index}" / "logs.txt").parent.mkdir(parents=True)
            path.write_text(marked(f"train-{index}", rank.log))
    return folder


def dump(ranks, *objects, began=BEGAN, config=None):
    with tempfile.TemporaryDirectory() as folder:
        return opskit.load(write_dump(Path(folder), ranks, *objects, began=began), config=config)


def why(ranks, *objects, began=BEGAN, files=None, **options):
    """`files` are attached, by name."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (files or {}).items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        attach = [folder] if files else []
        cluster = dump(ranks, *objects, began=began)
        return opskit.investigate(cluster, "ml", "train", attach=attach, **options)


def answer(found):
    """The verdict, the first suspect, and the nodes that are blamed."""
    suspects = found.suspects
    first = suspects["node"].iloc[0] if len(suspects) else None
    return str(found.verdict), first, [*suspects["node"][suspects["blamed"].astype(bool)]]
