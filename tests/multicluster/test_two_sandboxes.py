"""Two real control planes with the same context, nodes, provider IDs and job."""

import json
import os
import socket

import pytest

import opskit
from opskit import widgets
from opskit.errors import InvalidInput, Unreachable
from opskit.sandbox import manifests as m
from opskit.sandbox.control_plane import CONTEXT
from opskit.sandbox.process import until
from opskit.testing import Sandbox
from tests.cli.conftest import run  # noqa: F401
from tests.support.bed import Bed
from tests.support.objects import rows
from tests.support.screen import screens

TWIN = "twin-1"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("other"), fleet=False, reboot_seconds=0.3) as sandbox:
        yield sandbox


def fill(bed):
    bed.admin.create(m.node(TWIN, kubelet_port=bed.sandbox._kubelet_port))
    until(lambda: not bed.get(TWIN)["spec"].get("taints"), "the start-up taint to go")
    bed.pod(TWIN, 8, name="train-0", labels={"job-name": "train"}, status=m.exited(1))
    return bed.connect()


@pytest.fixture
def other(own, tmp_path):
    return Bed(own, tmp_path)


def test_each_gets_only_its_own_settings(bed, other, monkeypatch):
    files = [bed.sandbox.kubeconfig, other.sandbox.kubeconfig]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    with opskit.connect_all(config=other.config()) as pinned:
        assert [(each.writable, bool(each.settings.csp)) for each in pinned] == [
            (False, False),
            (True, True),
        ]
        assert "is read without that context's settings" in pinned.fleet().attrs["gaps"][0].detail
    unpinned = bed.config(context={"cluster_uid": "", "server": ""})
    with opskit.connect_all(CONTEXT, files, config=unpinned) as clusters:
        assert [each.writable for each in clusters] == [False, False]
        with pytest.raises(InvalidInput, match="Name one of them"):
            clusters[CONTEXT]


def test_two_contexts_of_one_cluster_count_once_and_a_broken_one_is_a_gap(bed):
    kubeconfig = bed.kubeconfig()
    document = json.loads(kubeconfig.read_text())
    first = document["contexts"][0]
    document["contexts"] = [first | {"name": "again"}, first, {"name": "broken", "context": {}}]
    kubeconfig.write_text(json.dumps(document))
    bed.node()
    with opskit.connect_all(kubeconfigs=kubeconfig, config=bed.config()) as clusters:
        table = clusters.fleet()
        assert (len(table), table.attrs["missing"]) == (1, ("broken",))
        assert clusters[table["cluster"][0]].writable  # Of the two, the one that has settings.
        assert clusters["again"].uid == clusters[CONTEXT].uid
    with pytest.raises(InvalidInput, match="Did you mean 'again'"):
        opskit.connect_all(["agian"], kubeconfig)


def test_silent_servers_are_waited_for_together(bed):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        urls = [f"https://127.0.0.1:{each.getsockname()[1]}" for each in (one, two)]
        files = [bed.kubeconfig(cluster={"server": url}) for url in urls]
        clusters = opskit.connect_all(kubeconfigs=files, timeout=0.2)
        with pytest.raises(opskit.OpskitError, match=r"within 0\.2 s.*within 0\.2 s"):
            clusters.fleet()
        for each in (one, two):  # Neither has answered, and both have been asked.
            each.settimeout(60)
            each.accept()[0].close()


def test_they_are_told_apart_and_one_that_stops_leaves_the_others_answers(bed, other, run):  # noqa: F811
    """It comes last, since it stops one."""
    here, there = fill(bed), fill(other)
    other.sandbox.patch_node(TWIN, {"status": {"conditions": [m.xid(TWIN, 79, "x", "RESTART_BM")]}})
    clusters = opskit.Clusters([here, there])
    assert (here.context, here.name != there.name) == (there.context, True)
    health = [(here.name, TWIN, "healthy"), (there.name, TWIN, "failed")]
    assert rows(clusters.fleet(), "cluster", "node", "health") == health
    assert list(clusters.find("train")["cluster"]) == [here.name, there.name]
    for table in (clusters.repeat_offenders(), opskit.repeat_offenders(here, there)):
        assert sorted(rows(table, "cluster", "attempts")) == sorted(
            [(here.name, 1), (there.name, 1)]
        )
    plan = opskit.plan(clusters[there.name], "reboot", TWIN, reason="x")
    assert (plan.cluster, there.name in repr(plan), here.name in repr(plan)) == (
        there.name,
        True,
        False,
    )

    with screens() as show:
        table = widgets.Table(clusters.fleet())
        buttons = show(widgets.ActionPanel(here, table))
        show(table).pick("Rows", there.name)
        buttons.says(f"The selection is in {there.name}, and these buttons act on another cluster.")
        assert not buttons.is_enabled("Reboot")
        table.select("cluster", [here.name])
        assert buttons.path("Reboot")

        overview = show(widgets.AllClusters(clusters))
        overview.press(there.name)
        overview.says(f"Fleet health in {there.name}", "1 failed")
        overview.pick("Nodes", TWIN)
        overview.act("Reboot", TWIN)
        overview.says("Verified.")
        assert (bed.signals(TWIN), other.signals(TWIN)) == (0, 1)

        other.sandbox.stop()
        overview.says("Stale.")
        overview.press("← All clusters")
        overview.view._home.reload()
        overview.says("no answer", f"{there.name}: ")
        overview.enter("find", "train")
        overview.says(f"{bed.namespace}/train", f"Not searched: {there.name}.")

    for table in (clusters.fleet(), clusters.jobs(), clusters.repeat_offenders()):
        assert (set(table["cluster"]), table.attrs["missing"]) == ({here.name}, (there.name,))
        assert table.attrs["gaps"][0][:2] == (there.name, "unreachable")
    with pytest.raises(Unreachable):
        clusters[there.name]
    files = "--kubeconfig", bed.sandbox.kubeconfig, "--kubeconfig", other.sandbox.kubeconfig
    for command in (("jobs", "train"), ("scan", "--cel", "true"), ("offenders",)):
        code, said, warned = run(*command, *files, "-o", "json")
        assert (code, [row["cluster"] for row in json.loads(said)]) == (0, [here.name])
        assert f"Left out: {CONTEXT} (127.0.0.1:" in warned
