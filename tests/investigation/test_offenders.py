import json

import numpy as np
import pandas as pd
import pytest

import opskit
from opskit.errors import InvalidInput
from opskit.investigation.blame import beta_intervals
from opskit.remediation.engine.records import new_id
from opskit.remediation.steps.burn_in import job_names
from opskit.sandbox import manifests as m
from tests.support.objects import as_list, at, node, pod, rows


def ranked(*attempts):
    listed = [
        (job, n, host, failed) for n, (job, hosts, failed) in enumerate(attempts) for host in hosts
    ]
    return opskit.repeat_offenders(
        pd.DataFrame(listed, columns=["job", "attempt", "machine", "failed"])
    ).set_index("node")


FINE = [(f"fine-{n}", "abcdefgh", False) for n in range(10)]


def test_the_demos_silent_offender(cluster):
    table = opskit.repeat_offenders(cluster)
    assert rows(
        table.query("standing == 'above the fleet'"), "node", "failed", "attempts", "jobs"
    ) == [("gpu-054", 5, 5, 5)]


def test_one_job_retried_35_times_is_one_witness():
    table = ranked(*FINE, *[("broken", "a", True)] * 35, *[(f"j{n}", "b", True) for n in range(4)])
    assert list(table.index[:2]) == ["b", "a"]
    assert table.loc["a", "standing"] == "not shown to differ"


def test_a_large_job_says_less_about_each_node():
    table = ranked(*FINE, ("small", "a", True), ("large", "bcdefg", True))
    assert table.loc["a", "rate"] > table.loc["b", "rate"] > table.loc["h", "rate"]
    assert (table["low"] < table["rate"]).all()
    assert (table["rate"] < table["high"]).all()


@pytest.mark.parametrize("n", [1, 2.5, 50, 100_000])
def test_intervals_agree_with_the_closed_forms(n):
    none_failed, all_failed = beta_intervals(np.array([1.0, n]), np.array([n, 1.0]))
    assert none_failed == pytest.approx([1 - 0.95 ** (1 / n), 1 - 0.05 ** (1 / n)], rel=0.005)
    assert all_failed == pytest.approx([0.05 ** (1 / n), 0.95 ** (1 / n)], rel=0.005)


def test_each_of_many_machines_gets_its_own_interval():
    n = np.arange(1.0, 200)
    highs = [high for _, high in beta_intervals(np.ones_like(n), n)]
    assert highs == pytest.approx(1 - 0.05 ** (1 / n), rel=0.005)


def test_nodes_that_always_ran_together():
    table = ranked(*FINE, *[(f"j{n}", "xy", True) for n in range(5)])
    assert table.loc["x", "ran_with"] == "Cannot be told apart from y"


def test_snapshots_overlap_and_machines_are_renamed(tmp_path):
    def failure(job, host, reason=""):
        return pod(job, host, {"job-name": job}, m.exited(137, reason, at(0), at(9)))

    renamed = node("new") | {"spec": node("old")["spec"]}
    first = as_list(node("old"), failure("one", "old"), failure("oom", "old", "OOMKilled"))
    for name, content in (
        ("1", first),
        ("2", first),
        ("3", as_list(renamed, failure("two", "new"))),
    ):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    table = opskit.repeat_offenders(tmp_path)
    assert rows(table, "machine", "node", "failed", "attempts") == [("sandbox:///old", "new", 2, 2)]
    assert "2 attempts counted, begun from 2026-03-01" in table.attrs["coverage"]


def test_the_jobs_of_a_burn_in_count_against_nobody(tmp_path):
    jobs = ("train", *job_names(new_id("burn-in")))
    failures = [pod(job, "a", {"job-name": job}, m.exited(1, "", at(0), at(9))) for job in jobs]
    (tmp_path / "1.json").write_text(json.dumps(as_list(node("a"), *failures)))
    assert rows(opskit.repeat_offenders(tmp_path), "node", "failed") == [("a", 1)]


def test_bad_sources(tmp_path):
    with pytest.raises(InvalidInput, match="holds no snapshots"):
        opskit.repeat_offenders(tmp_path)
    with pytest.raises(InvalidInput, match="lacks attempt, failed"):
        opskit.repeat_offenders(pd.DataFrame(columns=["job", "machine"]))
