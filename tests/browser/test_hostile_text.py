"""A node, job and message made of HTML, Markdown, TeX and formulas, in every view, under Voilà."""

import json
from pathlib import Path

from playwright.sync_api import expect

import opskit
from opskit.sandbox import manifests as m
from tests.support.browser import LAPTOP, figure, press, tile, voila, watch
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
    problems = []
    with (
        voila(tmp_path, {"OPSKIT_FROM": str(path)}) as (url, _),
        browser.new_context(viewport=LAPTOP) as context,
    ):
        page = context.new_page()
        watch(page, problems)
        page.goto(url, wait_until="commit")
        shown = page.locator(".ok-tabs ~ .ok-section:visible")
        for tab in ("Jobs", "Node", "NodeClaims", "Reservations", "Scheduler", "Fleet"):
            press(page, tab)
            expect(page.locator(".ok-tabs [aria-pressed]")).to_have_text(tab)
            expect(shown).to_contain_text(TEXT)
            if tab == "NodeClaims":
                expect(figure(page).locator(".ytick")).to_have_text(TEXT)
        expect(shown.locator(".ok-name")).to_have_text("<b>x</b>")
        expect(tile(shown, TEXT)).to_be_visible()
        with page.expect_download() as download:
            press(shown, "CSV")
        assert Path(download.value.path()).read_text().splitlines()[1].startswith(f"'{TEXT}")
        assert (
            page.locator(":is(.opskit, .opskit-saved) :is(img, a[href=x], mjx-container)").count()
            == 0
        )
    # Voilà's own page asks a CDN for its icons, which the browser here cannot resolve.
    assert [problem for problem in problems if problem.startswith(("dialog", "exception"))] == []
