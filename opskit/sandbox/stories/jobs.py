"""Training jobs that have run, and the node faults around them."""

from datetime import datetime, timedelta

from opskit.model.decoding import Json
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import Admin
from opskit.sandbox.stories.fleet import name

_SHM = {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}
TRAINING = "".join(f"step {n} | loss {2.9 - n / 40000:.3f}\n" for n in range(41200, 41205))
_CULPRIT = (
    "[rank139]: RuntimeError: CUDA error: unspecified launch failure\n"
    "[rank139]: NVML reports: GPU is lost\n"
)
_VICTIM = (
    "[rank{rank}]: NCCL WARN NET/IB: got completion from peer 10.244.17.10<40123> with error 12\n"
    "[rank{rank}]: ncclRemoteError: a remote process exited or there was a network error\n"
)


def run(admin: Admin, now: datetime) -> None:
    def ago(**delta: float) -> datetime:
        return now - timedelta(**delta)

    pods = [
        *_llama(admin, ago(hours=9), ago(minutes=20)),
        *_bert(ago(hours=2)),
        *_ray(ago(hours=4)),
        *_preempted(ago(hours=3), ago(minutes=50)),
        *_batch(
            admin, "tokenizer", [36], m.exited(137, "OOMKilled", ago(hours=1), ago(minutes=35))
        ),
    ]
    # gpu-054 reports nothing, but every job that touches it dies. Its partners are fine elsewhere.
    for turn, partner in enumerate((48, 49, 51, 53, 55)):
        began = ago(hours=30 - 5 * turn)
        failed, done = (m.exited(code, "", began, began + timedelta(hours=1)) for code in (1, 0))
        subject = ("vision", "speech", "ranker", "reward", "distill")[turn]
        pods += _batch(admin, f"{subject}-train", [partner, 54], failed)
        pods += _batch(admin, f"{subject}-eval", [partner, 36 + turn % 3], done)
    admin.create_all(pods)
    timeout = "Timeout after 6s of waiting for RPC response from GPU0 GSP!"
    admin.set_conditions("gpu-039", m.xid("gpu-039", 119, timeout, "COMPONENT_RESET", ago(hours=4)))


def _pod(pod: str, node: int, status: Json, log: str = "", **meta: Json | list[Json]) -> Json:
    annotations = {m.SCRIPTED: "true", **({m.LOG: log} if log else {})}
    made = m.pod(f"research/{pod}", name(node), 8, _SHM, annotations=annotations, **meta)
    return made | {"status": status | {"podIP": f"10.244.{node}.10"}}


def _job(admin: Admin, job: str, size: int) -> Json:
    """An owner for the pods. `managedBy` keeps the real Job controller from replacing them."""
    spec = {
        "completions": size,
        "parallelism": size,
        "completionMode": "Indexed",
        "managedBy": "sandbox.opskit.dev/story",
        "template": {"spec": m.pod_spec(8, restartPolicy="Never")},
    }
    return m.owner(
        admin.create({"kind": "Job", "metadata": m.metadata(f"research/{job}"), "spec": spec})
    )


def _indexed(owner: Json, index: int) -> dict[str, str]:
    return {
        "batch.kubernetes.io/job-name": owner["name"],
        "batch.kubernetes.io/controller-uid": owner["uid"],
        "batch.kubernetes.io/job-completion-index": str(index),
    }


def indexed_job(admin: Admin, job: str, pods: list[tuple[int, Json, str]]) -> list[Json]:
    """Each pod is given as its node, its status and its log."""
    owner = _job(admin, job, len(pods))
    return [
        _pod(f"{job}-{index}", *pod, labels=_indexed(owner, index), ownerReferences=[owner])
        for index, pod in enumerate(pods)
    ]


def _batch(admin: Admin, job: str, nodes: list[int], status: Json) -> list[Json]:
    return indexed_job(admin, job, [(node, status, "") for node in nodes])


def _llama(admin: Admin, began: datetime, broke: datetime) -> list[Json]:
    """gpu-017 killed it. gpu-005 has an old fault, and gpu-009's pod was merely first to notice."""
    lost = m.xid("gpu-017", 79, "GPU has fallen off the bus.", "RESTART_BM", broke)
    admin.set_conditions("gpu-017", lost, allocatable={m.GPU: "7"})
    text = "ErrorCode:DCGM_FR_CORRUPT_INFOROM GPU:2 A corrupt InfoROM has been detected."
    old = m.check(
        "GpuInforomWatch", f"{text} Recommended Action=CONTACT_SUPPORT;", broke - timedelta(days=7)
    )
    admin.set_conditions("gpu-005", old)
    owner = _job(admin, "llama-70b-node-0", 32)
    labels = {
        "nvcre.nvidia.com/job": "llama-70b",
        "jobset.sigs.k8s.io/jobset-name": "llama-70b",
        "jobset.sigs.k8s.io/replicatedjob-name": "node",
    }
    pods = []
    for rank in range(32):
        delay = {9: 4, 17: 11}.get(rank, 20 + rank * 37 % 90)
        status = m.exited(134 if rank == 17 else 1, "", began, broke + timedelta(seconds=delay))
        log = TRAINING + (_CULPRIT if rank == 17 else _VICTIM.format(rank=8 * rank))
        marks = labels | _indexed(owner, rank)
        pod = f"llama-70b-node-0-{rank}"
        pods.append(_pod(pod, rank, status, log, labels=marks, ownerReferences=[owner]))
    return pods


def _outside_owner(api_version: str, kind: str, job: str) -> list[Json]:
    """The sandbox serves no such kind, so the garbage collector leaves its pods alone."""
    meta = {"name": job, "uid": m.stable_id(job)}
    return [m.owner({"apiVersion": api_version, "kind": kind, "metadata": meta})]


def _bert(began: datetime) -> list[Json]:
    owners = _outside_owner("kubeflow.org/v1", "PyTorchJob", "bert-finetune")
    roles = [("master", 0), ("worker", 0), ("worker", 1), ("worker", 2)]
    return [
        _pod(
            f"bert-finetune-{role}-{index}",
            node,
            m.running(began),
            labels={
                "training.kubeflow.org/job-name": "bert-finetune",
                "training.kubeflow.org/replica-type": role,
                "training.kubeflow.org/replica-index": str(index),
            },
            ownerReferences=owners,
        )
        for node, (role, index) in enumerate(roles, start=32)
    ]


def _preempted(began: datetime, stopped: datetime) -> list[Json]:
    owners = _outside_owner("batch.volcano.sh/v1alpha1", "Job", "diffusion-xl")
    pods = []
    for index, node in enumerate((37, 38)):
        status = m.exited(
            1 if index else 143, "", began, stopped + timedelta(seconds=5 + 40 * index)
        )
        if index == 0:
            why = "volcano: preempting to accommodate a higher priority pod"
            mark = m.condition("DisruptionTarget", "True", "PreemptionByScheduler", why, stopped)
            status["conditions"].append(mark)
        labels = {
            "volcano.sh/job-name": "diffusion-xl",
            "volcano.sh/task-spec": "worker",
            "volcano.sh/task-index": str(index),
        }
        pod = f"diffusion-xl-worker-{index}"
        pods.append(_pod(pod, node, status, labels=labels, ownerReferences=owners))
    return pods


def _ray(began: datetime) -> list[Json]:
    owners = _outside_owner("ray.io/v1", "RayCluster", "rlhf")
    return [
        _pod(
            f"rlhf-{role}",
            node,
            m.running(began),
            labels={"ray.io/cluster": "rlhf", "ray.io/node-type": role},
            ownerReferences=owners,
        )
        for node, role in ((56, "head"), (57, "worker"))
    ]
