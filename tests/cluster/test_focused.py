"""The first question of a connection reads less, and must still give the same answer."""

import itertools
import re

import pytest

import opskit
from opskit.cluster.cache import Cache, Share
from opskit.cluster.selectors import labelled
from opskit.model import journal as stored
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.bed import LOCKS
from tests.support.faults import intercept
from tests.support.frameworks import FRAMEWORKS
from tests.support.objects import at

_watch_seconds = itertools.count(1000)


def fresh(bed):
    """Connections share what they have read unless their settings differ."""
    return bed.connect(watch=next(_watch_seconds))


def sent_by_the_server(cluster):
    """Fills with the name of every object that a list brings."""
    names, listing = set(), cluster._api.listing

    def noting(*arguments, **options):
        found = listing(*arguments, **options)
        names.update(item.name for item in found.items)
        return found

    cluster._api.listing = noting
    return names


def carried_out(cluster, kind, node):
    return opskit.plan(cluster, kind, node).confirmed("test").run()


def failed_job(bed, framework="Job", job="train", size=2):
    hosts = [bed.node() for _ in range(size)]
    for index, host in enumerate(hosts):
        status = m.exited(1, "", at(-7200), at(index))
        marks = FRAMEWORKS[framework](job, index)
        bed.pod(host, 8, name=f"{job}-{index}", status=status, **marks)
    return hosts


@pytest.mark.soak
def test_every_job_of_the_demo_gets_the_same_answer_either_way(sandbox, cluster):
    def without_ages(found):
        return re.sub(r"\d+ (?:s|min|h)\b", "", repr(found)), found.placement.to_csv()

    jobs = opskit.jobs(cluster)
    assert len(jobs) > 5
    cluster.subscribe(lambda change: None)  # Whoever follows changes is never focused.
    for namespace, job in zip(jobs["namespace"], jobs["job"], strict=True):
        alone = sandbox.connect()
        alone._share = Share(Cache(cluster._api, 30))
        first = opskit.investigate(alone, namespace, job)
        assert not alone.cache.mirrors()
        assert without_ages(first) == without_ages(opskit.investigate(cluster, namespace, job))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_job_is_found_whatever_names_it(bed, framework):
    hosts = failed_job(bed, framework)
    bed.pod(bed.node(), labels={"job-name": "other"})
    for name in ("train", "train-1"):
        found = opskit.investigate(fresh(bed), bed.namespace, name)
        assert sorted(found.placement["node"]) == sorted(hosts)


def test_a_job_that_an_annotation_names_is_found_whole_though_a_part_has_its_name(bed):
    for part in ("train", "loader"):
        marks = {"labels": {"job-name": part}, "annotations": {"workloadName": "train"}}
        bed.pod(bed.node(), 8, name=f"{part}-0", **marks)
    found = opskit.investigate(fresh(bed), bed.namespace, "train")
    assert sorted(found.placement["pod"]) == ["loader-0", "train-0"]


def test_other_jobs_nodes_and_journals_stay_on_the_server(bed):
    ours, theirs = failed_job(bed), failed_job(bed, job="other")
    acting = bed.connect()
    near, far = (carried_out(acting, "cordon", host) for host in (ours[0], theirs[0]))
    cluster = fresh(bed)
    names = sent_by_the_server(cluster)
    opskit.investigate(cluster, bed.namespace, "train")
    assert {*ours, "train-0", "train-1", near.id} <= names
    assert not {*theirs, "other-0", "other-1", far.id} & names


def test_the_first_verdict_holds_a_jobs_nodes_against_each_other_and_reads_no_more(bed):
    odd, *usual = failed_job(bed, size=3)
    other = bed.node()
    for host in (odd, *usual):
        conditions = bed.admin.get("Node", host)["status"]["conditions"][:1]
        conditions.append(m.condition("Coolant", str(host == odd)))
        bed.admin.patch("Node", host, {"status": {"conditions": conditions}}, "status")
    cluster = fresh(bed)
    names = sent_by_the_server(cluster)
    notes = " ".join(opskit.investigate(cluster, bed.namespace, "train").notes)
    assert f"On {odd}: Coolant=True, unlike 2 nodes" in notes
    assert "not monitored on" in notes
    assert other not in names


def test_the_second_question_starts_watches_and_remembers_the_first(bed):
    hosts = failed_job(bed)
    cluster = fresh(bed)
    opskit.investigate(cluster, bed.namespace, "train")
    assert not cluster.cache.mirrors()
    bed.admin.delete("Pod", f"{bed.namespace}/train-1")
    until(lambda: len(bed.admin.items("Pod", bed.namespace)) == 1)
    found = opskit.investigate(cluster, bed.namespace, "train")
    assert sorted(found.placement["node"]) == sorted(hosts)
    paths = []
    intercept(cluster, lambda method, path, send: (paths.append(path), send())[1])
    intercept(cluster.cache, lambda method, path, send: (paths.append(path), send())[1])
    opskit.investigate(cluster, bed.namespace, "train", logs=False)
    assert paths == []


def as_the_first_release_labels(bed, id):
    labels = bed.admin.get("ConfigMap", f"{LOCKS}/{id}")["metadata"]["labels"]
    new = labels.keys() - {"opskit.dev/journal", "opskit.dev/node-uid"}
    assert new
    bed.admin.patch("ConfigMap", f"{LOCKS}/{id}", {"metadata": {"labels": dict.fromkeys(new)}})


@pytest.mark.parametrize("released", [False, True])
def test_a_drained_job_is_found_in_its_journal(bed, released):
    host = bed.node()
    bed.pod(host, 8, name="train-0", labels={"job-name": "train"})
    action = carried_out(bed.connect(), "drain", host)
    assert action.state == stored.State.SUCCEEDED
    if released:
        as_the_first_release_labels(bed, action.id)
    for event in bed.admin.items("Event", bed.namespace):
        bed.admin.delete("Event", f"{bed.namespace}/{event['metadata']['name']}")
    found = opskit.investigate(fresh(bed), bed.namespace, "train")
    assert (found.verdict, list(found.placement["node"])) == ("disruption", [host])


def test_released_journals_of_other_nodes_are_read_only_when_pods_are_missing(bed):
    failed_job(bed)
    action = carried_out(bed.connect(), "cordon", bed.node())
    as_the_first_release_labels(bed, action.id)
    whole, missing = fresh(bed), fresh(bed)
    for_whole, for_missing = sent_by_the_server(whole), sent_by_the_server(missing)
    opskit.investigate(whole, bed.namespace, "train")
    with pytest.raises(opskit.errors.NotFound):
        opskit.investigate(missing, bed.namespace, "deleted")
    assert (action.id in for_whole, action.id in for_missing) == (False, True)


@pytest.mark.parametrize("name", ["a,b!=c", "x) , y in (z", "a b", "é", "n" * 300, "a=\\"])
def test_a_name_is_never_a_selector(bed, name):
    failed_job(bed)
    with pytest.raises(opskit.errors.NotFound):
        opskit.investigate(fresh(bed), bed.namespace, name)


def test_a_long_set_is_split_and_loses_nothing():
    names = {f"gpu-{number:05}.example.com" for number in range(1000)}
    selectors = [each.labels for each in labelled("host", names)]
    assert 1 < len(selectors) < 10
    assert max(map(len, selectors)) < 4000
    assert {name for each in selectors for name in each[len("host in (") : -1].split(",")} == names
