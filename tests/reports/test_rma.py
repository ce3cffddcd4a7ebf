import pytest

import opskit
from opskit.errors import NotFound
from opskit.reports.outsider import Outsider
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.bed import LOCKS
from tests.support.incidents import ECC, Rank, dump, write_dump, xid
from tests.support.objects import at, event, node, published, recording, rows, unwatched


def everything_in(packet, tmp_path):
    pages = (packet.report(tmp_path / f"rma{suffix}").read_text() for suffix in (".html", ".md"))
    tables = (packet.faults, packet.repairs, packet.burn_ins, packet.failed_jobs, packet.gpus)
    return " ".join([repr(packet), *pages, *(table.to_csv() for table in tables)])


def test_the_demos_machine(cluster):
    packet = opskit.rma(cluster, "gpu-017")
    (broken,) = packet.gpus.query("faults > 0").itertuples()
    assert (len(packet.gpus), broken.index, broken.pci_id) == (8, "3", "0000:53:00.0")
    assert rows(packet.faults, "what", "gpu")[0] == ("XID 79 (GPU fell off the bus)", broken.uuid)
    assert rows(packet.failed_jobs, "nodes", "verdict", "blamed") == [(32, "node", True)]
    assert packet.identity["Provider ID"] == "sandbox:///gpu-017"


def test_a_fault_that_only_prometheus_remembers(cluster):
    packet = opskit.rma(cluster, "gpu-003")
    assert rows(packet.faults, "what", "source") == [
        ("XID 79 (GPU fell off the bus) on GPU 6, which [job] held", "metrics"),
        ("The node stopped being Ready", "metrics"),
    ]
    assert packet.failed_jobs["blamed"].tolist() == [True, False]
    assert packet.faults["time"][0] < packet.failed_jobs["time"][0]
    assert "The latest fault: XID 79" in packet.summary


def test_repairs_and_burn_ins_are_told_and_nothing_of_ours_leaves(bed, tmp_path):
    host, neighbour = bed.node({"team": "secret-team"}), bed.node()
    bed.sandbox.patch_node(
        host, {"status": {"conditions": [m.xid(host, 79, "trouble", "RESTART_BM")]}}
    )
    bed.pod(neighbour, name="moonshot-0")
    bed.pod(host, 8, labels={"job-name": "train"}, status=m.exited(1))  # Its verdict has it too.
    cluster = bed.connect()
    opskit.plan(cluster, "reboot", host, reason="project moonshot").run()
    with bed.without("BurnIns"):
        running = opskit.plan(cluster, "burn-in", host, reason="x").start()
        (pod,) = until(lambda: bed.admin.items("Pod", LOCKS), "the burn-in's pod")
        key = f"{LOCKS}/{pod['metadata']['name']}"
        log = f"{host} GPU 3: Fail\npeer {neighbour} 10.2.3.4 {bed.namespace}/moonshot-0\n"
        bed.admin.patch("Pod", key, {"metadata": {"annotations": {m.LOG: log}}})
        bed.admin.set_status("Pod", key, m.exited(1, container="burn-in"))
        running.wait()
    packet = opskit.rma(bed.connect(bed.user("reader")), host)  # It never saw the condition.
    assert rows(packet.repairs, "kind", "result") == [("reboot", "succeeded")]
    assert rows(packet.burn_ins, "test", "result") == [("dcgm", "failed")]
    assert packet.burn_ins["log"][0].endswith(
        "GPU 3: Fail\npeer [node] [address] [namespace]/[pod]"
    )
    assert (len(packet.faults), len(packet.gpus)) == (1, 1)  # The reboot had cleared it.
    assert packet.summary.endswith("Now it is Ready, cordoned, and offers 8 of 8 GPUs.")
    text = everything_in(packet, tmp_path)
    ours = (
        "moonshot",
        "secret-team",
        cluster.identity,
        cluster.context,
        "127.0.0.1",
        bed.namespace,
    )
    assert [each for each in ours if each in text] == []


def test_a_machine_that_is_gone_has_a_packet_and_its_successor_a_clean_one(bed):
    host = bed.node()
    bed.sandbox.patch_node(
        host, {"status": {"conditions": [m.xid(host, 79, "trouble", "RESTART_BM")]}}
    )
    opskit.plan(bed.connect(), "terminate", host, reason="x").run()
    gone = opskit.rma(bed.connect(), host)
    assert (gone.identity["GPUs"], list(gone.repairs["kind"]), len(gone.faults)) == (
        "8",
        ["terminate"],
        1,
    )
    assert "counts a shared one several times" in " ".join(repr(gone).split())
    successor = m.node(host)
    successor["spec"]["providerID"] = "sandbox:///another"
    bed.admin.create(successor)
    new = opskit.rma(bed.connect(), host)
    assert (len(new.repairs), len(new.faults), len(new.gpus)) == (0, 0, 0)


def test_a_jobs_log_and_name_never_leave(tmp_path):
    line = f"{ECC} while loading customers.parquet"
    packet = opskit.rma(dump([Rank(line), Rank("bye", ended=5)]), "n0")
    assert rows(packet.faults, "what", "source") == [("Uncorrectable ECC error", "a job's log")]
    assert rows(packet.failed_jobs, "job", "blamed") == [(1, True)]
    text = everything_in(packet, tmp_path)
    assert [each for each in ("customers", "train", "n1") if each in text] == []
    assert "The UUIDs of only 0 of its 8 GPUs are known." in text


def test_an_event_from_before_it_joined_is_another_machines():
    made = node("n")
    made["metadata"]["creationTimestamp"] = m.at(at(0))
    for condition in made["status"]["conditions"]:
        condition["lastTransitionTime"] = m.at(at(0))
    events = [
        event("Node", "n", "XidError", f"Xid {code}", at(t)) for code, t in ((79, -9), (48, 9))
    ]
    assert [what[:6] for what in opskit.rma(recording(made, *events), "n").faults["what"]] == [
        "XID 48"
    ]


def machine(*conditions, system="aaaa", provider="k3s://n0", uid=None):
    made = node("n0", *conditions, nodeInfo={"systemUUID": system})
    made["spec"]["providerID"] = provider
    made["metadata"]["uid"] = uid or system
    return made


@pytest.mark.parametrize(
    ("then", "neighbour", "faults"),
    [
        (machine(xid(79, -5)), "ours", 1),
        (machine(xid(79, -5), uid="registered-before"), "ours", 1),
        (machine(xid(79, -5), system="bbbb"), "ours", 0),  # An earlier machine of that name.
        (machine(xid(79, -5), system="", uid="other"), "theirs", 0),
    ],
)
def test_a_snapshot_adds_only_this_machines_past(tmp_path, then, neighbour, faults):
    def beside_it(uid):
        made = node("n1")
        made["metadata"]["uid"] = uid
        return made

    saved = write_dump(tmp_path, [Rank("bye")], then, beside_it(neighbour)) / "all.json"
    packet = opskit.rma(recording(machine(), beside_it("ours")), "n0", saved)
    assert (len(packet.faults), len(packet.failed_jobs)) == (faults, faults)
    assert ("snapshots" in {gap.source for gap in packet.gaps}) == (neighbour == "theirs")


def test_without_the_names_to_hide_no_message_leaves_and_nothing_is_called_none(tmp_path):
    said = event("Node", "n", "XidError", "Xid 79 in moonshot/train-0", at(9))
    fault = m.xid("n", 48, "in moonshot/train-0", "RESTART_BM", at(0))
    packet = opskit.rma(recording(node("n", fault), said), "n")
    assert (len(packet.faults), "moonshot" in everything_in(packet, tmp_path)) == (2, False)
    assert "Not known: repairs, burn-ins, failed jobs." in packet.summary


def test_a_wrong_name_gets_the_near_ones():
    with pytest.raises(NotFound, match="Did you mean 'gpu-1'"):
        opskit.rma(recording(node("gpu-1")), "gpu1")


NAMES = {"research": "[namespace]", "llama": "[job]", "ip-10-0-0-2": "[node]"}
KEPT = "ip-10-0-0-1.ec2.internal"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "Xid (PCI:0000:53:00): 79, pid=4, name=acme_trainer, x",
            "Xid (PCI:0000:53:00): 79, pid=4, name=[program], x",
        ),
        ("research/llama-worker-3 on ip-10-0-0-2", "[namespace]/[job] on [node]"),
        (
            "to 10.0.0.2:80, fe80::1%ib0 and 2001:db8:0:0:0:0:0:1.",
            "to [address]:80, [address]%ib0 and [address].",
        ),
        ("see https://wiki.acme.com/x or ask ana@acme.com", "see [url] or ask [user]"),
        ("nfs1.acme.corp:/mnt/acme/data is slow", "[host]:[path] is slow"),
        (f"ana@{KEPT} {KEPT}.acme.de https://x.io/{KEPT}/moon", "[user] [host] [url]"),
        (f"/mnt/acme/{KEPT}/moon at uni.ac.uk", "[path] at [host]"),
        (
            "Killed process 41 (moon_train) Comm: moon",
            "Killed process 41 ([program]) Comm: [program]",
        ),
        ("HF_TOKEN=hunter2hunter2", "HF_TOKEN=[redacted]"),
    ],
)
def test_what_an_outsider_must_not_read(text, shown):
    assert Outsider(NAMES, KEPT).may_read(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        f"{KEPT} lost GPU-cbf8c683-d3c9-46a5-8194-a72fb1e5fa16 at 0000:53:00.0, 12:30:45",
        "driver 570.86.15, VBIOS 96.00.74.00.01, nvidia.com/gpu, /dev/nvidia3, mlx5_0/1",
        "std::runtime_error in dcgm::Diag, libcuda.so and nvidia.ko: XID 79 (GPU fell off the bus)",
    ],
)
def test_what_a_vendor_needs_stays(text):
    assert Outsider(NAMES, KEPT).may_read(text) == text


@pytest.mark.parametrize(("name", "offered", "installed"), [("sliced", 2, 2), ("dra", 1, 2)])
def test_its_gpus_are_counted_as_the_handover_counts_them(name, offered, installed):
    cluster = recording(
        node("sliced", xid(79, 0), labels={"nvidia.com/gpu.replicas": "4"}),
        unwatched("dra", capacity={"cpu": "8"}),
        published("dra", taint={"key": "gpu.amd.com/unhealthy", "effect": "NoSchedule"}),
    )
    packet = opskit.rma(cluster, name)
    assert packet.identity["GPUs"] == str(installed)
    assert f"offers {offered} of {installed} GPUs" in packet.summary
    assert (name, installed) in rows(opskit.handover(cluster).out_of_service, "node", "gpus")
