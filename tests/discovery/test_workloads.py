"""Jobs as their own objects and their events tell of them, with or without pods."""

import pytest

import opskit
from opskit.discovery.lookup import attempts_with_a_past
from opskit.errors import NotFound
from opskit.sandbox import manifests as m
from tests.support.incidents import INDEX, answer, xid
from tests.support.objects import at, event, node, pod, recording, rows

JOBSET = "jobset.sigs.k8s.io/"
OTHER = pod("unrelated", "elsewhere")
INDEXED = {"completions": 2, "parallelism": 2, "completionMode": "Indexed"}


def made(version, kind, spec=None, status=None, name="train", **meta):
    metadata = m.metadata(
        f"ml/{name}", uid=f"{kind}-{name}", creationTimestamp=m.at(at(-7200)), **meta
    )
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": metadata,
        "spec": spec or {},
        "status": status or {},
    }


def says(type_, reason="", seconds=0, status="True"):
    return {"conditions": [m.condition(type_, status, reason, since=at(seconds))]}


def job(spec=INDEXED, status=None, **meta):
    return made(
        "batch/v1",
        "Job",
        spec,
        says("Failed", "BackoffLimitExceeded") if status is None else status,
        **meta,
    )


def killed(name, host, seconds=1, uid=""):
    said = event("Pod", name, "Killing", "Stopping container main", at(seconds), "Normal")
    said["involvedObject"]["uid"] = uid
    return said | {"source": {"component": "kubelet", "host": host}}


def scheduled(name, host, seconds=-7100):
    return event(
        "Pod",
        name,
        "Scheduled",
        f"Successfully assigned ml/{name} to {host}",
        at(seconds),
        "Normal",
    )


FAILED = says("Failed")
# Each with its size, and the name of one of its pods.
WORKLOADS = [
    (job(), 2, "train-1-x7k2p"),
    (job({"parallelism": 3}), 3, "train-x7k2p"),
    (
        made(
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            {"replicatedJobs": [{"name": "w", "replicas": 2, "template": {"spec": INDEXED}}]},
            FAILED,
        ),
        4,
        "train-w-1-0-x7k2p",
    ),
    (
        made("trainer.kubeflow.org/v1alpha1", "TrainJob", {"trainer": {"numNodes": 5}}, FAILED),
        5,
        "train-node-0-4-x7k2p",
    ),
    (
        made(
            "kubeflow.org/v1",
            "PyTorchJob",
            {"pytorchReplicaSpecs": {"Master": {}, "Worker": {"replicas": 3}}},
            FAILED,
        ),
        4,
        "train-worker-2",
    ),
    (
        made(
            "kubeflow.org/v2beta1",
            "MPIJob",
            {"mpiReplicaSpecs": {"Launcher": {}, "Worker": {"replicas": 2}}},
            FAILED,
        ),
        3,
        "train-worker-1",
    ),
    (
        made(
            "ray.io/v1",
            "RayJob",
            None,
            {
                "jobDeploymentStatus": "Failed",
                "rayClusterName": "train-b2c4d",
                "endTime": m.at(at(0)),
            },
        ),
        1,
        "train-b2c4d-g-worker-x7k2p",
    ),
    (
        made(
            "ray.io/v1",
            "RayCluster",
            {
                "suspend": True,
                "workerGroupSpecs": [{"groupName": "g", "replicas": 2, "numOfHosts": 2}],
            },
        ),
        5,
        "train-g-worker-x7k2p",
    ),
    (
        made(
            "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", {"leaderWorkerTemplate": {"size": 4}}
        ),
        4,
        "train-0-3",
    ),
    (
        made(
            "batch.volcano.sh/v1alpha1",
            "Job",
            {"tasks": [{"name": "w", "replicas": 6}]},
            {"state": {"phase": "Failed", "lastTransitionTime": m.at(at(0))}},
        ),
        6,
        "train-w-5",
    ),
    (made("apps/v1", "Deployment", {"replicas": 2}), 2, "train-5d9c7b8f6-x7k2p"),
    (made("apps/v1", "StatefulSet", {"replicas": 2}), 2, "train-1"),
]


@pytest.mark.parametrize(
    ("workload", "size", "name"), WORKLOADS, ids=[w[0]["kind"] for w in WORKLOADS]
)
def test_with_no_pod_left_a_job_is_found_sized_placed_and_judged(workload, size, name):
    cluster = recording(
        workload, OTHER, node("bad", xid(79, -4)), killed(name, "bad"), killed("trainer-0", "x")
    )
    found = opskit.investigate(cluster, "ml", "train")
    assert answer(found) == ("node", "bad", ["bad"])
    assert f"0 of {size} pods found" in found.notes[0]
    assert rows(found.placement, "pod", "phase", "source") == [(name, "Gone", "kubelet event")]


def kueue(status, owner="train"):
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": owner, "controller": True}]
    return made(
        "kueue.x-k8s.io/v1beta1", "Workload", None, status, "job-train-1f", ownerReferences=owners
    )


QUEUED = {"labels": {"kueue.x-k8s.io/queue-name": "q"}}
RAY_LOG = {"jobDeploymentStatus": "Failed", "message": "last available logs:\nKeyError: 'x'"}


@pytest.mark.parametrize(
    ("objects", "state", "verdict", "words"),
    [
        (
            [job(INDEXED | {"activeDeadlineSeconds": 7200}, says("Failed", "DeadlineExceeded"))],
            "Failed",
            "workload",
            "deadline of 2 h",
        ),
        ([job(status=says("Complete"))], "Succeeded", "not-failed", "nothing to do"),
        ([job(status=says("Suspended"))], "Suspended", "disruption", "was suspended"),
        ([job(status=says("Suspended", seconds=-7199))], "Suspended", "not-failed", "its queue"),
        (
            [job(status=says("Suspended"), **QUEUED), kueue(says("Evicted", "Preempted"))],
            "Suspended",
            "disruption",
            "was preempted",
        ),
        (
            [job(status={}), event("Job", "train", "FailedCreate", "exceeded quota", at(0))],
            "Pending",
            "environment",
            "exceeded quota",
        ),
        (
            [event("Job", "train", "DeadlineExceeded", "too long", at(0))],
            "Failed",
            "workload",
            "deadline",
        ),
        ([made("ray.io/v1", "RayJob", None, RAY_LOG)], "Failed", "workload", "KeyError"),
        ([job()], "Failed", "inconclusive", "Where its pods ran is not known"),
    ],
)
def test_the_workloads_own_word(objects, state, verdict, words):
    cluster = recording(*objects, OTHER)
    found = opskit.investigate(cluster, "ml", "train")
    assert rows(opskit.jobs(cluster), "job", "state") == [("train", state)]
    assert (found.verdict, words in repr(found)) == (verdict, True)


def test_kueues_workload_leads_to_its_job():
    cluster = recording(job(**QUEUED), kueue({}), OTHER)
    assert opskit.investigate(cluster, "ml", "job-train-1f").job == "ml/train"


def worker(index, host, status, name="", **labels):
    labels = {"job-name": "train", INDEX: str(index)} | labels
    return pod(name or f"train-{index}-b2c4d", host, labels, status)


def test_a_failed_pod_that_was_replaced_does_not_fail_its_job():
    pods = [
        worker(0, "a", m.exited(1, "", at(-99), at(0))),
        worker(0, "b", m.running(at(9)), "train-0-f5g6h"),
    ]
    assert rows(opskit.jobs(recording(*pods)), "state", "gpus") == [("Running", 8)]
    assert rows(
        opskit.jobs(recording(*pods, job(status=says("Complete", seconds=99)))), "state"
    ) == [("Succeeded",)]


SURVIVOR = worker(0, "a", m.exited(1, "", at(-7100), at(0)))
NEW_STYLE = {
    "apiVersion": "events.k8s.io/v1",
    "reportingController": "kubelet",
    "reportingInstance": "bad",
}


@pytest.mark.parametrize(
    ("trace", "source"),
    [
        (scheduled("train-1-x7k2p", "bad"), "Scheduled event"),
        (killed("train-1-x7k2p", "bad"), "kubelet event"),
        (killed("train-1-x7k2p", "") | {"source": None} | NEW_STYLE, "kubelet event"),
        (scheduled("train-1-x7k2p", "bad", -7190), "Scheduled event"),
    ],
)
def test_a_deleted_pod_is_rebuilt_with_its_rank(trace, source):
    found = opskit.investigate(
        recording(job(), SURVIVOR, trace, node("a"), node("bad", xid(79, -4))), "ml", "train"
    )
    assert answer(found) == ("node", "bad", ["bad"])
    assert rows(found.placement, "rank", "node", "gpus", "source")[1] == (1, "bad", 8, source)


@pytest.mark.parametrize(
    "strangers",
    [
        [killed("train-7-x7k2p", "bad")],
        [killed("train-eval-1-x7k2p", "bad")],
        [killed("train-1-x7k2p", "bad"), job({}, name="train-1")],
        [
            killed("train-1-x7k2p", "bad"),
            event("Job", "train-1", "SuccessfulCreate", "Created pod: train-1-x7k2p", at(-99)),
        ],
        [killed("train-1-x7k2p", "bad"), pod("train-1-x7k2p", "bad")],
        [
            event("Pod", "train-1-x7k2p", "Evict", "", at(0))
            | {"source": {"component": "other", "host": "bad"}}
        ],
    ],
)
def test_another_jobs_pods_are_not_taken_for_ours(strangers):
    assert opskit.placed_nodes(recording(job(), SURVIVOR, *strangers), "ml", "train") == ["a"]


def test_a_number_in_a_jobs_name_is_no_index():
    ours = pod("run-3-b2c4d", "a", {"job-name": "run-3"})
    assert opskit.placed_nodes(recording(ours, killed("run-4-x7k2p", "b")), "ml", "run-3") == ["a"]


def test_where_placement_is_unknown_the_fleets_faults_are_only_possibilities():
    fleet = [node("a"), node("then", xid(79, -4)), node("long-ago", xid(79, -6000))]
    found = opskit.investigate(recording(job(), SURVIVOR, *fleet), "ml", "train")
    assert (answer(found), len(found.suspects)) == (("inconclusive", "then", []), 1)
    assert "Where 1 pod ran is not known." in found.notes
    whole = recording(job(), SURVIVOR, killed("train-1-x7k2p", "a"), *fleet)
    assert "then" not in set(opskit.investigate(whole, "ml", "train").suspects["node"])


def restarted(*traces, began=60):
    labels = {f"{JOBSET}jobset-name": "js", f"{JOBSET}restart-attempt": "3", "job-name": "js-w-0"}
    pods = [
        pod(f"js-w-0-{i}-b2c4d", f"new-{i}", labels | {INDEX: str(i)}, m.running(at(began)))
        for i in (0, 1)
    ]
    return recording(*pods, node("new-0"), node("new-1"), node("bad", xid(79, -4)), *traces)


def test_the_attempt_before_a_restart_is_rebuilt_and_numbered_by_the_label():
    older = [scheduled("js-w-0-1-aaaaa", "older", -9000), scheduled("js-w-0-0-x7k2p", "new-0")]
    cluster = restarted(*older, scheduled("js-w-0-1-x7k2p", "bad"))
    assert rows(opskit.jobs(cluster), "attempt", "state", "nodes") == [
        (3, "Gone", 2),
        (4, "Running", 2),
    ]
    found = opskit.investigate(cluster, "ml", "js")
    assert (found.attempt, answer(found)) == (3, ("node", "bad", ["bad"]))
    assert opskit.investigate(cluster, "ml", "js", attempt=4).verdict == "not-failed"
    with pytest.raises(NotFound, match="choose 3, 4"):
        opskit.placement(cluster, "ml", "js", attempt=1)


def test_a_restart_that_left_nothing_is_still_a_failure_while_it_is_recent():
    found = opskit.investigate(restarted(), "ml", "js")
    assert (found.attempt, answer(found)) == (3, ("inconclusive", "bad", []))
    old = opskit.investigate(restarted(began=-86400), "ml", "js")
    assert (old.verdict, "restarted 3 times" in repr(old)) == ("not-failed", True)


def test_a_pod_that_someone_deleted_is_a_disruption_and_a_rollout_is_none():
    ours = [
        job(status=says("Failed", "BackoffLimitExceeded", 3)),
        killed("train-0-x7k2p", "a"),
        killed("train-1-x7k2p", "b", 4),
    ]
    assert opskit.investigate(recording(*ours, OTHER), "ml", "train").verdict == "disruption"
    owner = [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d9c7b8f6", "controller": True}
    ]
    new = pod("web-5d9c7b8f6-b2c4d", "a", {"pod-template-hash": "5d9c7b8f6"}, ownerReferences=owner)
    cluster = recording(new, killed("web-77f4c9d5b-x7k2p", "b"))
    assert opskit.investigate(cluster, "ml", "web").verdict == "not-failed"
    assert opskit.jobs(cluster).empty


ORIGIN = {"ray.io/originated-from-cr-name": "rl", "ray.io/originated-from-crd": "RayJob"}


@pytest.mark.parametrize(
    ("labels", "objects"),
    [
        (ORIGIN, []),
        ({}, [made("ray.io/v1", "RayCluster", name="rl-x7k2p", labels=ORIGIN)]),
        ({}, [made("ray.io/v1", "RayJob", None, {"rayClusterName": "rl-x7k2p"}, "rl")]),
    ],
)
def test_a_rayjob_is_its_submitter_and_its_cluster(labels, objects):
    ray = pod(
        "rl-x7k2p-g-worker-b2c4d",
        "gpu",
        {"ray.io/cluster": "rl-x7k2p", "ray.io/node-type": "worker"},
    )
    cluster = recording(ray, pod("rl-f5g6h", "cpu", labels | {"job-name": "rl"}, gpus=0), *objects)
    for name in ("rl", "rl-x7k2p", "rl-f5g6h", "rl-x7k2p-g-worker-b2c4d"):
        assert opskit.placed_nodes(cluster, "ml", name) == ["cpu", "gpu"]
    assert list(opskit.jobs(cluster)["job"]) == ["rl"]


def test_a_cluster_is_not_a_jobs_for_its_name_alone():
    cluster = recording(
        pod("a", "gpu", {"ray.io/cluster": "rl-serve"}), pod("b", "cpu", {"job-name": "rl"})
    )
    assert [opskit.placed_nodes(cluster, "ml", name) for name in ("rl", "rl-serve")] == [
        ["cpu"],
        ["gpu"],
    ]


def volcano(role, index, gpus):
    labels = {
        "volcano.sh/job-name": "j",
        "volcano.sh/task-spec": role,
        "volcano.sh/task-index": str(index),
    }
    return pod(f"{role}-{index}", f"{role}-{index}", labels, gpus=gpus)


def trainer(role, index, gpus):
    labels = {f"{JOBSET}jobset-name": "j", f"{JOBSET}replicatedjob-name": role, INDEX: str(index)}
    return pod(f"{role}-{index}", f"{role}-{index}", labels, gpus=gpus)


@pytest.mark.parametrize(
    ("pods", "nodes"),
    [
        (
            [volcano("master", 0, 0), volcano("worker", 0, 8), volcano("worker", 1, 8)],
            ["worker-0", "worker-1"],
        ),
        ([volcano("master", 0, 8), volcano("worker", 0, 8)], ["master-0", "worker-0"]),
        ([trainer("launcher", 0, 8), trainer("node", 0, 8)], ["node-0", "launcher-0"]),
        (
            [trainer("launcher", 0, 0), trainer("node", 0, 8), trainer("node", 1, 8)],
            ["node-0", "node-1"],
        ),
    ],
)
def test_only_a_master_or_launcher_with_gpus_has_ranks(pods, nodes):
    assert list(opskit.locate(recording(*pods), "ml", "j", "rank 3 and rank 11")["node"]) == nodes


def test_locate_tells_the_reporter_from_the_ranks_that_it_names():
    cluster = recording(*(trainer("node", index, 8) for index in range(3)))
    found = opskit.locate(cluster, "ml", "j", "[Rank 0]: Ranks 9, 16-17 failed to pass")
    assert rows(found, "node", "reporter") == [
        ("node-0", True),
        ("node-1", False),
        ("node-2", False),
        ("node-2", False),
    ]


@pytest.mark.parametrize(("amount", "gpus"), [("800", 8), ("50", 1)])
def test_koordinators_gang_and_gpus(amount, gpus):
    ours = pod("p", "a", {"pod-group.scheduling.sigs.k8s.io": "gang"}, gpus=0)
    ours["spec"]["containers"][0]["resources"] = {"limits": {"koordinator.sh/gpu": amount}}
    assert rows(opskit.placement(recording(ours), "ml", "gang"), "node", "gpus") == [("a", gpus)]


def test_a_node_that_was_made_for_a_deleted_pod_is_no_replacement():
    waited = event("Job", "train", "SuccessfulCreate", "Created pod: train-1-x7k2p", at(-7190))
    provisioned = node("n1", xid(79, -20))
    provisioned["metadata"]["creationTimestamp"] = m.at(at(-7150))
    events = [waited, scheduled("train-1-x7k2p", "n1"), killed("train-1-x7k2p", "n1")]
    why = opskit.investigate(recording(job(), OTHER, provisioned, *events), "ml", "train")
    assert (answer(why), why.suspects["action"][0]) == (("node", "n1", ["n1"]), "reboot")


def test_only_a_first_attempt_of_which_nothing_has_ended_is_passed_over():
    def member(job_name, index, status=None, **labels):
        labels = {"job-name": job_name, INDEX: str(index), **labels}
        return pod(f"{job_name}-{index}", f"n{index}", labels, status)

    failed, done = (m.exited(code, "", at(-60), at(0)) for code in (1, 0))
    cluster = recording(
        *(member("fine", 0), member("fine", 1, {"phase": "Pending"})),
        *(member("limping", 0), member("limping", 1, failed)),
        member("done", 0, done),
        *(member("train", 0), job()),  # Its Job has given up, though the pod still runs.
        member("again", 0, failed, **{"controller-uid": "first"}),
        member("again", 1, **{"controller-uid": "second"}),
    )
    kept = [each.job for each in attempts_with_a_past(cluster).attempts]
    assert kept == ["again", "again", "done", "limping", "train"]
    expected = opskit.jobs(cluster).query("failed > 0 or state == 'Failed'")
    for namespace in (None, "ml"):
        assert opskit.jobs(cluster, namespace, failed=True).equals(expected.reset_index(drop=True))
    assert [*expected["job"]] == ["again", "limping", "train"]
