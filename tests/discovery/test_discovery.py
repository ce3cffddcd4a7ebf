import pytest

import opskit
from opskit.errors import InvalidInput, NotFound
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.frameworks import FRAMEWORKS
from tests.support.objects import at, node, pod, recording, rows

NVCRE, JOBSET, KUBEFLOW = "nvcre.nvidia.com/job", "jobset.sigs.k8s.io/", "training.kubeflow.org/"
INDEX = "batch.kubernetes.io/job-completion-index"


def test_live_answers_health_and_placed_answers_attribution():
    job = {NVCRE: "train"}
    phases = {"b": "Running", "a": "Pending", "c": "Failed", "d": "Succeeded", "": "Pending"}
    pods = [pod(f"p-{host}", host, job, {"phase": phase}) for host, phase in phases.items()]
    cluster = recording(*pods, pod("again", "b", job), pod("other", "z", job, namespace="other"))
    assert opskit.live_nodes(cluster, "ml", "train") == ["a", "b"]
    assert opskit.placed_nodes(cluster, "ml", "train") == ["a", "b", "c", "d"]
    assert opskit.placement(cluster, "ml", "train")["node"].isna().sum() == 1
    assert opskit.placed_nodes(cluster, "ml", "nothing") == []
    assert "node" in opskit.placement(cluster, "ml", "nothing")


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_every_framework_by_job_or_pod_name(framework):
    pods = [pod(f"w-{i}", f"n{i}", **FRAMEWORKS[framework]("train", i)) for i in range(3)]
    cluster = recording(*pods, pod("x", "n9", **FRAMEWORKS[framework]("else", 0)))
    for name in ("train", "w-1"):
        assert opskit.placed_nodes(cluster, "ml", name) == ["n0", "n1", "n2"]
    assert rows(opskit.jobs_on(cluster, "n1"), "framework", "pods", "gpus") == [(framework, 3, 24)]


def test_nvcres_unlabelled_launcher_is_found():
    jobset = {f"{JOBSET}jobset-name": "train-abc"}
    cluster = recording(pod("w", "n1", jobset | {NVCRE: "train"}), pod("launcher", "n2", jobset))
    assert opskit.placed_nodes(cluster, "ml", "train") == ["n1", "n2"]
    assert list(opskit.jobs(cluster)["job"]) == ["train"]


@pytest.mark.parametrize("differs", ["restart-attempt", "jobset-uid"])
def test_attempts_and_reused_names_are_kept_apart(differs):
    def run(number, status):
        labels = {
            f"{JOBSET}jobset-name": "train",
            f"{JOBSET}jobset-uid": "u",
            JOBSET + differs: str(number),
        }
        return pod(f"p{number}", f"n{number}", labels, status)

    cluster = recording(run(0, m.exited(1, "", at(0), at(60))), run(1, m.running(at(90))))
    assert rows(opskit.jobs(cluster), "attempt", "state") == [(1, "Failed"), (2, "Running")]
    assert opskit.placed_nodes(cluster, "ml", "train", attempt=1) == ["n0"]
    with pytest.raises(NotFound, match="Choose 1 to 2"):
        opskit.placement(cluster, "ml", "train", attempt=3)


def pytorch():
    def member(role, index, host):
        labels = {
            f"{KUBEFLOW}job-name": "t",
            f"{KUBEFLOW}replica-type": role,
            f"{KUBEFLOW}replica-index": str(index),
        }
        return pod(
            f"{role}-{index}",
            host,
            labels,
            m.running(at(0)) | {"podIP": f"10.0.{index}.{len(role) + (role == 'master')}"},
        )

    workers = [member("worker", i, f"n{i + 1}") for i in range(63) if i not in (3, 4, 5)]
    return recording(
        member("master", 0, "n0"), *workers, node("n7", addresses=[{"address": "192.168.0.7"}])
    )


def test_missing_pods_are_counted():
    assert opskit.placement(pytorch(), "ml", "t").attrs["coverage"] == {1: "61 of 64 pods found"}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (" 331 ", [("n41", False)]),
        ("worker-40", [("n41", False)]),
        ("N7.example.com", [("n7", False)]),
        (
            "worker-1:12:34 [0] NCCL WARN closed by worker-6.t.svc<41>",
            [("n2", True), ("n7", False)],
        ),
        ("[pod/worker-1/main] lost n7", [("n2", True), ("n7", False)]),
    ],
)
def test_a_bare_rank_a_pod_or_a_host_is_located(text, found):
    assert rows(opskit.locate(pytorch(), "ml", "t", text), "node", "reporter") == found


@pytest.mark.parametrize(
    "text", ["lost 10.0.9.6:29500", "to tcp://10.0.9.6:29500 failed", "peer=10.0.9.6, error 12."]
)
def test_a_search_finds_an_address_however_it_is_written(text):
    for job in ("", "ml/t"):
        assert [each.pod for each in opskit.discovery.search(pytorch(), text, job=job)] == [
            "worker-9"
        ]


def test_a_search_needs_no_job_and_refuses_a_whole_log():
    search = opskit.discovery.search
    (peer,) = search(pytorch(), "closed by peer 10.0.9.6<4021>")
    assert (peer.job, peer.pod, peer.node, peer.guess) == ("ml/t", "worker-9", "n10", False)
    assert search(pytorch(), "  ") == search(pytorch(), "no/such") == []
    with pytest.raises(InvalidInput, match="Paste only the error"):
        search(pytorch(), "rank 1 " * 20_000)


def test_ranks_and_addresses_in_a_pasted_error():
    text = (
        "12:30:45 [rank331]: local_rank=3 NCCL peer 10.0.9.6<4021>, 192.168.0.7, node_rank "
        "2, Rank 35, 10.9.9.9"
    )
    found = opskit.locate(pytorch(), "ml", "t", text).fillna("")
    assert rows(found, "mention", "pod", "node") == [
        ("rank 331", "worker-40", "n41"),
        ("10.0.9.6", "worker-9", "n10"),
        ("192.168.0.7", "worker-6", "n7"),
        ("node rank 2", "worker-1", "n2"),
        ("rank 35", "", ""),
        ("10.9.9.9", "", ""),
    ]
    with pytest.raises(InvalidInput, match="no rank or IP"):
        opskit.locate(pytorch(), "ml", "t", "it broke")


def test_nvcres_annotation_outlives_the_pods():
    meta = m.metadata("ml/cert", annotations={"nvcre.nvidia.com/group-nodes": "n1,n2"})
    job = {"apiVersion": "nvcre.nvidia.com/v1alpha1", "kind": "Job", "metadata": meta}
    cluster = recording(job, pod("unrelated", "n9"))
    assert opskit.placed_nodes(cluster, "ml", "cert") == ["n1", "n2"]
    assert opskit.live_nodes(cluster, "ml", "cert") == []


def test_our_journal_remembers_the_pods_that_we_evicted(bed):
    host, cluster = bed.node(), bed.connect()
    bed.pod(host, 8, labels={NVCRE: "train"})
    opskit.plan(cluster, "drain", host, reason="x").run()
    until(lambda: list(opskit.placement(cluster, bed.namespace, "train")["phase"]) == ["Gone"])
    assert opskit.placed_nodes(cluster, bed.namespace, "train") == [host]
    until(lambda: opskit.investigate(cluster, bed.namespace, "train").verdict == "disruption")


def test_a_sites_own_labels(tmp_path):
    (config := tmp_path / "c.toml").write_text(
        '[[jobs]]\nframework = "Ours"\nname = ["x/run"]\nindex = ["x/i"]'
    )
    cluster = recording(pod("p", "n1", {"x/run": "train", "x/i": "4"}), config=config)
    assert rows(opskit.placement(cluster, "ml", "train"), "node", "rank") == [("n1", 4)]
