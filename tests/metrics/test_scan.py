"""A fleet whose only monitors are its exporters."""

import numpy as np
import pytest

import opskit
from opskit.cli.doctor import examine
from opskit.investigation import node_activity, node_timeline, suggested_repair
from opskit.metrics.series import moment
from opskit.metrics.signals import ACTIVITY, SOURCES
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.exporters import Scraped, gpu_uuid
from tests.support.objects import rows
from tests.support.past import DAY, HOUR, MINUTE

SPANS = (-30 * HOUR, 0, 240), (-HOUR, 0, 60)


@pytest.fixture
def node(past):
    """With no condition that a monitor keeps."""
    past.scrape(*SPANS)
    name = past.bed.node()
    past.bed.admin.set_status("Node", name, {"conditions": [m.condition("Ready", "True")]})
    return name


def found(past):
    return rows(opskit.scan(past.connect()), "outcome", "action", "message")


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("site", [{}, {"host_label": "hostname"}, {"sets_node_name": False}])
def test_a_new_xid_fails_its_node(past, node, site, is_large, monkeypatch):
    monkeypatch.setattr("opskit.metrics.devices._MOST_NAMED", 0 if is_large else 256)
    past.scrape(*SPANS, **site).gpus(node, more={5: past.xid((-20 * MINUTE, 48))})
    past.scrapes.node(node)
    cluster = past.connect()
    table = opskit.scan(cluster)
    assert rows(table, "node", "outcome", "xid", "gpu_uuid") == [
        (node, "failed", 48, gpu_uuid(node, 5))
    ]
    assert abs(table["since"][0].timestamp() - (past.now - 20 * MINUTE)) <= MINUTE
    assert (table.attrs["not_monitored"], table.attrs["gaps"]) == ((), ())
    assert suggested_repair(cluster, node) == ("gpu-reset", (gpu_uuid(node, 5),))


def test_only_a_node_with_recent_series_is_monitored(past, node):
    past.scrape((-2 * HOUR, -HOUR, 60)).gpus(node)
    assert opskit.scan(past.connect()).attrs["not_monitored"] == (node,)


@pytest.mark.parametrize(
    ("metric", "first", "changes", "expected"),
    [
        ("XID_ERRORS", 0, [(-29 * HOUR, 79)], [("warning", "none")]),
        ("XID_ERRORS", 0, [(-HOUR, 79), (-600, 0)], []),
        ("XID_ERRORS", 0, [(-600, 31)], []),
        ("XID_ERRORS", 0, [(-5 * HOUR, 79), (-5 * HOUR + 600, 45)], [("failed", "reboot")]),
        ("XID_ERRORS", 0, [(-1200, 48), (-1000, 63)], [("failed", "gpu-reset")]),
        ("XID_ERRORS", 0, [(-1200, 79), (-1000, 45), (-600, 0)], []),
        ("UNCORRECTABLE_REMAPPED_ROWS", 2, [], []),
        ("UNCORRECTABLE_REMAPPED_ROWS", 2, [(-2 * HOUR, 3)], [("failed", "gpu-reset")]),
        ("ROW_REMAP_FAILURE", 1, [], [("failed", "inspect")]),
        ("THERMAL_VIOLATION", 900, [(-600, 5000)], [("warning", "none")]),
        ("THERMAL_VIOLATION", 900, [(-5 * HOUR, 5000)], []),
        ("CLOCKS_EVENT_REASONS", 4, [(-600, 0x44)], [("warning", "none")]),
        ("CLOCKS_EVENT_REASONS", 4, [], []),
        ("ECC_DBE_VOL_TOTAL", 9223372036854775794, [], []),
    ],
)
def test_gauges_and_counters(past, node, metric, first, changes, expected):
    past.gpus(node, more={1: {f"DCGM_FI_DEV_{metric}": past.steps(*changes, first=first)}})
    assert [each[:2] for each in found(past)] == expected


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_gpu_that_fell_silent_is_failed_until_it_is_replaced(past, node, is_replaced):
    silent = {SOURCES[each].names[0]: past.steps((-2400, np.nan)) for each in ACTIVITY}
    past.gpus(node, more={5: silent | past.xid((-2600, 79), (-2400, np.nan))})
    for labels, times, values in list(past.scrapes.series) * is_replaced:
        if labels.get("gpu") == "4":
            new = labels | {"gpu": "5", "UUID": "GPU-new"}
            past.scrapes.series.append(Scraped(new, times[-10:], values[-10:]))
    assert [each[:2] for each in found(past)] == [("failed", "reboot")] * (not is_replaced)


@pytest.mark.parametrize("every", [60, 120])
def test_an_old_xid_is_old_whenever_it_is_looked_at(past, node, every, monkeypatch):
    past.now -= (past.now - 10) % 120
    past.scrape((-26 * HOUR, 0, every)).gpus(node, more={5: past.xid((-25 * HOUR, 79))})
    for back in range(0, 240, 30):
        cluster = past.connect()
        monkeypatch.setattr(cluster, "now", lambda back=back: moment(past.now - back))
        assert list(opskit.scan(cluster)["outcome"]) == ["warning"]


@pytest.mark.parametrize("lost", ["XID", "boot_time"])
def test_part_of_a_history_asks_for_no_repair(past, node, lost, monkeypatch):
    """As Thanos answers without its store gateway: the last two hours, and a warning."""
    past.gpus(node, more={5: past.xid((-(29 if lost == "XID" else 5) * HOUR, 79))})
    boots = past.steps(first=past.now - 9 * DAY)
    past.scrapes.host(node, "node_boot_time_seconds", boots, nodename=node)
    cluster = past.connect()
    send = cluster.store.client._send

    def cut(request, deadline):
        reply = send(request, deadline)
        if request.path != "query_range" or lost not in request.params[0][1]:
            return reply
        for row in reply.data.result:
            row.values = [each for each in row.values if each[0] > past.now - 2 * HOUR]
        return reply._replace(warnings=("a store did not answer",))

    monkeypatch.setattr(cluster.store.client, "_send", cut)
    assert rows(opskit.scan(cluster), "outcome", "action") == [("warning", "none")]


def test_nodes_beyond_the_limit_cast_no_doubt_on_the_others(past, node, monkeypatch):
    monkeypatch.setattr("opskit.metrics.devices._MOST_FOLLOWED", 1)
    for each in (node, past.bed.node()):
        past.gpus(each, more={5: past.xid((-600, 79))})
    table = opskit.scan(past.connect())
    assert list(table["outcome"]) == ["failed"]
    assert "Only the first 1 were examined" in table.attrs["gaps"][0].detail


def test_a_reboot_does_not_date_the_xid_that_it_cured(past, node):
    boot = (past.now - HOUR) // 210 * 210 - past.now + 120  # In the middle of a step.
    past.scrape((-30 * HOUR, 0, 240), (-2 * HOUR, 0, 30))
    past.gpus(node, more={0: past.xid((-28 * HOUR, 79), (boot - 45, np.nan))})
    boots = past.steps((boot - 45, np.nan), (boot + 40, past.now + boot), first=past.now - 9 * DAY)
    past.scrapes.host(node, "node_boot_time_seconds", boots, nodename=node)
    assert list(node_timeline(past.connect(), node)["kind"]).count("fault") == 1


def test_a_reboot_ends_a_counters_fault(past, node):
    past.gpus(node, more={1: {"DCGM_FI_DEV_ECC_DBE_AGG_TOTAL": past.steps((-3 * HOUR, 1))}})
    boots = past.steps((-HOUR, past.now - HOUR - 90), first=past.now - 9 * DAY)
    past.scrapes.host(node, "node_boot_time_seconds", boots, nodename=node)
    assert found(past) == []


def test_a_gpu_that_works_for_another_pod_is_only_a_warning(past, node):
    later = past.pod("other-0", node, created=-2 * HOUR, gone=1)
    past.gpus(node, later, more={1: past.xid((-3 * HOUR, 48))})
    assert [each[0] for each in found(past)] == ["warning"]


def test_our_own_repair_ends_an_xid_that_the_gauge_still_holds(past, node):
    past.gpus(node, more={1: past.xid((-600, 79))})
    assert found(past)[0][:2] == ("failed", "reboot")
    opskit.plan(past.bed.connect(), "reboot", node, reason="x").run()
    until(lambda: found(past) == [], "the journal")


def test_a_monitors_xid_is_listed_once(past, node):
    past.bed.admin.set_conditions(node, m.xid(node, 79, "lost", "RESTART_BM"))
    past.gpus(node, more={3: past.xid((-120, 79))})
    assert list(opskit.scan(past.connect())["detector"]) == ["nvsentinel"]


def test_a_nodes_history(past, node):
    pod = past.pod("train-0", node, created=-9 * HOUR, gone=-5 * HOUR)
    past.gpus(node, pod, more={1: past.xid((-5 * HOUR, 79), (-4 * HOUR, 0))})
    boots = past.steps((-4 * HOUR, past.now - 4 * HOUR - 90), first=past.now - 9 * DAY)
    past.scrapes.host(node, "node_boot_time_seconds", boots, nodename=node)
    cluster = past.connect()
    assert rows(node_timeline(cluster, node), "kind", "what")[:2] == [
        ("fault", "XID 79 (GPU fell off the bus) on GPU 1"),
        ("event", "The node booted"),
    ]
    working = node_activity(cluster, node).query("state == 'working'")
    hours = (working["time"].map(lambda time: time.timestamp()) - past.now) / HOUR
    assert (working["gpu"].nunique(), np.round([hours.min(), hours.max()]).tolist()) == (
        8,
        [-9, -5],
    )


def checks(cluster):
    table = examine(lambda: cluster, None)
    return {(check, result): detail for check, result, detail in table.itertuples(index=False)}


def test_doctor_says_what_each_exporter_gives(past, node):
    past.gpus(node)
    past.gpus("stranger")
    said = checks(past.connect())
    assert said["dcgm-exporter", "ok"] == "1 node, by the label Hostname."
    assert "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL" in said["dcgm-exporter", "absent"]
    assert "cannot be found later" in said["kube-state-metrics", "warning"]
    assert {("Prometheus", "ok"), ("GPU monitors", "ok"), ("case files", "absent")} <= said.keys()


def test_doctor_fails_on_matchers_that_pick_nothing(past, node):
    past.gpus(node)
    assert (
        "Check `matchers`"
        in checks(past.connect(matchers={"cluster": "x"}))["Prometheus", "failed"]
    )
