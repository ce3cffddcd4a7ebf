"""Verdicts on what real programs wrote. The data is not in the repository."""

import json
from datetime import datetime

from tests.support.incidents import Rank, answer, why
from tests.support.objects import T0

# Thread logs are dated to this failure, and know their pods as worker-N at 10.0.0.(10 + N).
NOON = (datetime.fromisoformat("2026-03-02T12:00:00Z") - T0).total_seconds()
INJECTED = {
    "exception": "workload",
    "hang": "hung",
    "killed": "inconclusive",
    "link-down": "inconclusive",
    "mismatch": "workload",
    "power-loss": "hung",
    "segfault": "inconclusive",
    "sigterm": "disruption",
}


def since_t0(text):
    return int((datetime.fromisoformat(text) - T0).total_seconds())


def test_public_reports(data):
    wrong = []
    for case in json.loads((data / "incidents" / "threads.json").read_text()):
        ranks = [
            Rank(ended=NOON, gpus=case["gpus"], status={"podIP": f"10.0.0.{10 + n}"})
            for n in range(max(case["pods"], 4))
        ]
        for shown in case["shown"]:
            rank = ranks[shown["rank"]]
            rank.log, rank.exit = shown["log"].replace("worker-", "train-"), shown["exit_code"]
        files = {f"n{rank}.dmesg": text for rank, text in case.get("kernel_logs", {}).items()}
        verdict, _, blamed = answer(why(ranks, began=NOON - 7200, files=files))
        if verdict not in case["verdicts"] or not {int(n[1:]) for n in blamed} <= {
            *case["may_blame"]
        }:
            wrong.append((case["id"], verdict, blamed))
    assert wrong == []


def test_torchrun_with_injected_faults(data):
    for name, verdict in INJECTED.items():
        run = data / "incidents" / "torchrun" / name
        facts = json.loads((run / "facts.json").read_text())
        ranks = [
            Rank(
                (run / f"{pod['name']}.log").read_text(),
                pod["exit_code"],
                since_t0(pod["finished"]),
                status={"podIP": pod["ip"]},
                gpus=facts["processes_per_pod"],
            )
            for pod in facts["pods"]
        ]
        files = {path.name: path.read_bytes() for path in run.glob("trace_*")}
        found = answer(why(ranks, began=since_t0(facts["started"]), files=files))
        assert (found[0], found[2]) == (verdict, []), name
        assert found[1] == f"n{facts['culprit']}" or name == "link-down", name


def test_nvidias_flight_recorder_dumps(data):
    for name, stuck in (("gpu_error_1st", {"n12", "n14"}), ("lock_gil_1st", {"n9", "n14"})):
        files = {
            p.name: p.read_bytes()
            for p in (data / "incidents" / "nccl-dumps" / name).glob("_dump_*")
        }
        found = why([Rank(gpus=1)] * 16, began=-2 * 365 * 86400, files=files)
        assert (found.verdict, set(found.suspects["node"])) == ("hung", stuck)
