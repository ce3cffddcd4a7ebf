"""For each framework: from a job's name and a pod's index to that pod's metadata."""


def labelled(**templates):
    def metadata(job, index):
        return {
            field: {key: value.format(job=job, i=index) for key, value in marks.items()}
            for field, marks in templates.items()
        }

    return metadata


BATCH = {
    "batch.kubernetes.io/job-name": "{job}-node-0",
    "batch.kubernetes.io/job-completion-index": "{i}",
}
KUBEFLOW = {"training.kubeflow.org/job-name": "{job}", "training.kubeflow.org/replica-index": "{i}"}
FRAMEWORKS = {
    "NVCRE": labelled(labels={"nvcre.nvidia.com/job": "{job}", **BATCH}),
    "Job": labelled(
        labels={"job-name": "{job}"},
        annotations={"batch.kubernetes.io/job-completion-index": "{i}"},
    ),
    "JobSet": labelled(labels={"jobset.sigs.k8s.io/jobset-name": "{job}", **BATCH}),
    "PyTorchJob": labelled(labels={**KUBEFLOW, "training.kubeflow.org/replica-type": "worker"}),
    "MPIJob": labelled(labels={**KUBEFLOW, "training.kubeflow.org/operator-name": "mpi-operator"}),
    "Ray": labelled(labels={"ray.io/cluster": "{job}", "ray.io/node-type": "worker"}),
    "LeaderWorkerSet": labelled(
        labels={
            "leaderworkerset.sigs.k8s.io/name": "{job}",
            "leaderworkerset.sigs.k8s.io/group-index": "0",
            "leaderworkerset.sigs.k8s.io/worker-index": "{i}",
        }
    ),
    "Volcano": labelled(
        labels={"volcano.sh/job-name": "{job}"}, annotations={"volcano.sh/task-index": "{i}"}
    ),
    "Kueue": labelled(labels={"kueue.x-k8s.io/pod-group-name": "{job}"}),
    "KAI": labelled(annotations={"pod-group-name": "{job}"}),
    "Run:ai": labelled(labels={"workloadName": "{job}", **BATCH}),
    "Argo": labelled(labels={"workflows.argoproj.io/workflow": "{job}"}),
    "Spark": labelled(labels={"sparkoperator.k8s.io/app-name": "{job}", "spark-exec-id": "{i}"}),
}
