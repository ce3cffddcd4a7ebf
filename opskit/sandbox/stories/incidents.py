"""Three failures that no Failed pod on a faulty node explains."""

import pickle
from datetime import datetime, timedelta
from pathlib import Path

from opskit.model.decoding import Json
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import Admin, key_of
from opskit.sandbox.process import until
from opskit.sandbox.stories.fleet import name
from opskit.sandbox.stories.jobs import TRAINING, indexed_job

DUMPS = "flight-recorder"
_CLEANED_UP = "research/gemma-sft"
_ITS_NODES = (36, 37, 38, 48, 49, 55, 51, 53)
_BAD_INDEX = 5
_FIRST_TO_NOTICE = 2
_HUNG_RANKS = 32
_STUCK_RANK = 19
_STUCK_AT = 88_412
_INDEX = "batch.kubernetes.io/job-completion-index"


def start_the_real_job(admin: Admin) -> None:
    """The real Job controller runs this one. The story places its pods, so that it never varies."""
    spec = m.pod_spec(8, restartPolicy="Never", schedulerName="sandbox-story")
    template = {"metadata": {"annotations": {m.SCRIPTED: "true"}}, "spec": spec}
    size = len(_ITS_NODES)
    job = {"completions": size, "parallelism": size, "completionMode": "Indexed", "backoffLimit": 0}
    admin.create(
        {"kind": "Job", "metadata": m.metadata(_CLEANED_UP), "spec": job | {"template": template}}
    )


def fail_the_real_job(admin: Admin, now: datetime) -> None:
    """A GPU is lost, a peer exits, and the controller deletes every other pod."""
    until(lambda: len(_its_pods(admin)) == len(_ITS_NODES), "the Job controller to make pods")
    pods = _its_pods(admin)
    began = now - timedelta(hours=3)
    for index, node in enumerate(_ITS_NODES):
        admin.bind(pods[index], name(node))
        admin.set_status("Pod", pods[index], m.running(began) | {"podIP": f"10.244.{node}.11"})
    bad = name(_ITS_NODES[_BAD_INDEX])
    lost = m.xid(bad, 79, "GPU has fallen off the bus.", "RESTART_BM", now - timedelta(seconds=6))
    admin.set_conditions(bad, lost, allocatable={m.GPU: "7"})
    peer = f"gemma-sft-{_BAD_INDEX}.gemma-sft.research.svc<41233>"
    log = f"{TRAINING}[rank16]: NCCL WARN socketProgress: Connection closed by remote peer {peer}\n"
    admin.patch("Pod", pods[_FIRST_TO_NOTICE], {"metadata": {"annotations": {m.LOG: log}}})
    admin.set_status("Pod", pods[_FIRST_TO_NOTICE], m.exited(1, "", began, now))


def await_the_clean_up(admin: Admin) -> None:
    def cleaned_up() -> bool:
        conditions = (admin.get("Job", _CLEANED_UP) or {})["status"].get("conditions", ())
        return any(each["type"] == "Failed" for each in conditions) and len(_its_pods(admin)) == 1

    until(cleaned_up, "the Job controller to delete the job's pods")


def _its_pods(admin: Admin) -> dict[int, str]:
    pods = admin.items("Pod", "research", selector="job-name=gemma-sft")
    return {int(pod["metadata"]["labels"][_INDEX]): key_of(pod) for pod in pods}


def told_by_logs(admin: Admin, now: datetime) -> list[Json]:
    """gpu-022 has a bad GPU, and no monitor saw it. Its pod was not the first to exit."""
    began = now - timedelta(minutes=18)
    broke = now - timedelta(minutes=9)
    error = "[rank19]: RuntimeError: CUDA error: uncorrectable ECC error encountered"
    peer = "NCCL WARN socketProgress: Connection closed by remote peer 10.244.22.10<39871>"
    logs = [_log(began, broke + timedelta(seconds=2), f"[rank{8 * n}]: {peer}") for n in range(4)]
    logs[2] = _log(began, broke, error)
    ends = [m.exited(1, "", began, broke + timedelta(seconds=delay)) for delay in (5, 7, 12, 8)]
    return indexed_job(admin, "whisper-v4", list(zip(range(20, 24), ends, logs, strict=True)))


def hung(admin: Admin, now: datetime) -> list[Json]:
    """Every pod logs the same timeout. Only the dumps show that one rank on gpu-026 never came."""
    began = now - timedelta(minutes=19)
    gave_up = now - timedelta(minutes=4)
    pods = []
    for index, node in enumerate(range(24, 28)):
        rank = 8 * index
        timeout = (
            f"[rank{rank}]: [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL("
            f"SeqNum={_STUCK_AT}, OpType=ALLREDUCE, NumelIn=512, NumelOut=512, Timeout(ms)=600000)"
        )
        status = m.exited(1, "", began, gave_up + timedelta(seconds=62))
        pods.append((node, status, _log(began, gave_up, timeout)))
    return indexed_job(admin, "moe-pretrain", pods)


def write_dumps(folder: Path) -> None:
    """The hung job's flight-recorder dumps, with only the fields that opskit reads."""
    (folder / DUMPS).mkdir(parents=True, exist_ok=True)
    world = {"0": {"name": "0", "desc": "default_pg", "ranks": str(list(range(_HUNG_RANKS)))}}
    for rank in range(_HUNG_RANKS):
        states = {_STUCK_AT - 1: "completed"} | (
            {} if rank == _STUCK_RANK else {_STUCK_AT: "scheduled"}
        )
        entries = [
            {
                "process_group": ("0", "default_pg"),
                "collective_seq_id": number,
                "is_p2p": False,
                "profiling_name": "nccl:all_reduce",
                "input_sizes": [[512]],
                "state": state,
            }
            for number, state in states.items()
        ]
        dump = {"version": "2.10", "pg_config": world, "entries": entries}
        (folder / DUMPS / f"comm_lib_trace_rank_{rank}").write_bytes(pickle.dumps(dump, 2))


def _log(began: datetime, ended: datetime, last: str) -> str:
    lines = [(began + timedelta(minutes=4), line) for line in TRAINING.splitlines()]
    return "".join(f"{m.at(time)} {line}\n" for time, line in [*lines, (ended, last)])
