import opskit
from opskit.detection import NVCRE_JOB_INDEX_FIELD, NVCRE_JOB_LABEL
from opskit.sandbox import manifests as m
from tests.support.objects import node, pod, recording


def test_the_exported_label_is_the_one_by_which_jobs_are_found():
    cluster = recording(node("n1"), pod("p", "n1", {NVCRE_JOB_LABEL: "train"}, m.running()))
    assert opskit.live_nodes(cluster, "ml", "train") == ["n1"]
    assert NVCRE_JOB_INDEX_FIELD == "metadata.labels.nvcre.nvidia.com/job"
