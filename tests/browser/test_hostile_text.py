"""A node, job and message made of HTML, Markdown, TeX and formulas, in every view, under Voilà."""

import json
import os
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

import opskit
from opskit.cli.scaffold import runbooks
from opskit.sandbox import manifests as m
from opskit.sandbox.process import free_ports, until
from tests.support.browser import listens, panel, plot, point_at, press, watch
from tests.support.objects import as_list, at, event, node, pod

TEXT = "=1+1 <img src=x onerror=alert(1)><a href=x>**b** $x$"


def hostile():
    def custom(version, kind, **fields):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": TEXT}, **fields}

    said = [m.condition("Scheduled", "False", "Unschedulable", TEXT)]
    return as_list(
        node(
            TEXT,
            m.xid(TEXT, 79, TEXT, "RESTART_BM", at(0)),
            labels={"topology.kubernetes.io/rack": "<b>x</b>"},
        ),
        pod(TEXT, TEXT, {"job-name": TEXT}, m.exited(1, TEXT, at(-60), at(5))),
        pod(
            f"{TEXT}2",
            status={
                "phase": "Pending",
                "conditions": [m.condition("PodScheduled", "False", "", TEXT)],
            },
        ),
        event("Node", TEXT, "KernelOops", TEXT, at(1)),
        custom("karpenter.sh/v1", "NodeClaim", status={"providerID": TEXT}),
        custom("scheduling.koordinator.sh/v1alpha1", "Reservation", status={"conditions": said}),
        custom("scheduling.koordinator.sh/v1alpha1", "PodMigrationJob"),
    )


def test_it_stays_text_in_saved_copies(tmp_path):
    (path := tmp_path / "dump.json").write_text(json.dumps(hostile()))
    for name in (
        "JobTriage",
        "FleetHealth",
        "NodeDetail",
        "NodeClaims",
        "Reservations",
        "SchedulerCache",
    ):
        view = getattr(opskit.widgets, name)(opskit.load(path))
        saved = view.saved()
        view.close()
        assert "&lt;img" in saved
        assert "<img" not in saved


def test_it_stays_text_on_screen_and_in_csv(browser, tmp_path):
    (path := tmp_path / "dump.json").write_text(json.dumps(hostile()))
    port, problems = free_ports(1)[0], []
    command = [
        sys.executable,
        "-m",
        "voila",
        runbooks()[-1],
        "--no-browser",
        "--Voila.ip=127.0.0.1",
        f"--port={port}",
    ]
    environment = {**os.environ, "OPSKIT_FROM": str(path), "JUPYTER_RUNTIME_DIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment) as voila, browser.new_context() as context:
        try:
            until(lambda: listens(port), "Voilà")
            page = context.new_page()
            watch(page, problems)
            page.goto(f"http://127.0.0.1:{port}", wait_until="commit")
            tabs = {
                "Jobs": "Job triage",
                "Node": "Node",
                "NodeClaims": "NodeClaims",
                "Reservations": "Koordinator",
            }
            for tab, title in (
                tabs | {"Scheduler": "Scheduler cache", "Fleet": "Fleet health"}
            ).items():
                expect(page.get_by_role("button", name=tab, exact=True)).to_be_visible()
                press(page, tab)
                expect(panel(page, title)).to_contain_text(TEXT)
            view = panel(page, "Fleet health")
            expect(view.locator(".xtick")).to_have_text("<b>x</b>")
            point_at(plot(view, "Racks"), TEXT)  # Its tooltip must have it letter for letter.
            with page.expect_download() as download:
                press(view, "CSV")
            assert Path(download.value.path()).read_text().splitlines()[1].startswith(f"'{TEXT}")
            assert page.locator(".opskit :is(img, a[href=x], mjx-container)").count() == 0
        finally:
            voila.terminate()
    # Voilà's own page asks a CDN for its icons, which the browser here cannot resolve.
    assert [problem for problem in problems if problem.startswith(("dialog", "exception"))] == []
