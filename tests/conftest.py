import gc
import os
from pathlib import Path
from weakref import WeakValueDictionary

import pytest
from hypothesis import HealthCheck, settings

from opskit.sandbox.prometheus import Prometheus
from opskit.testing import Sandbox
from tests.support.bed import Bed
from tests.support.past import Past

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
NO_DATA = "OPSKIT_CONFORMANCE_DATA is not set"
TIERS = ("unit", "cluster", "e2e", "soak")
SOAK_SECONDS = 900
SERVERS = {"bare", "sandbox", "own"}
_have_read_the_demo = set()


def pytest_addoption(parser):
    parser.addoption("--pin-surface", action="store_true", help="add new names to surface.txt")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that names no tier gets the one that its fixtures call for."""
    for item in items:
        fixtures = {"notebook"} if item.path.suffix == ".ipynb" else set(item.fixturenames)
        if not any(item.get_closest_marker(tier) for tier in TIERS):
            whole = fixtures & {"notebook", "browser"}
            item.add_marker("e2e" if whole else "cluster" if fixtures & SERVERS else "unit")
        if item.get_closest_marker("soak") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(SOAK_SECONDS))
        # What is slow to start is started on one worker only.
        for shared in sorted(fixtures & {"notebook", "browser", "sandbox", "own", "changeable"})[
            :1
        ]:
            item.add_marker(pytest.mark.xdist_group(shared))


def pytest_collection_finish():
    """All that is imported by now stays, so the collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("unit"):
            patch.setattr(Sandbox, "_start", lambda *_: pytest.fail("A unit test started a server"))
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    """An idle demo still takes a twelfth of a core, so it stops after its last reader."""
    demo = getattr(item, "funcargs", {}).get("sandbox")
    yield
    if demo:
        _have_read_the_demo.add(item)
        readers = {e for e in item.session.items if "sandbox" in getattr(e, "fixturenames", ())}
        if readers == _have_read_the_demo:
            demo.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and NO_DATA not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"Skipped under CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def no_real_cluster(monkeypatch, tmp_path):
    """Whatever the developer has configured, no test may find it."""
    (tmp_path / ".empty.toml").touch()
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("OPSKIT_CONFIG", str(tmp_path / ".empty.toml"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    for name in ("OPSKIT_FROM", "KUBERNETES_SERVICE_HOST", "PYTEST_ADDOPTS", "JUPYTERHUB_USER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def data():
    return Path(os.environ.get("OPSKIT_CONFORMANCE_DATA") or pytest.skip(NO_DATA))


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    with Sandbox(folder, fleet=False, janitor=True, reboot_seconds=0.3) as started:
        yield started


@pytest.fixture(scope="session")
def prometheus(bare, tmp_path_factory):
    started = Prometheus(tmp_path_factory.mktemp("metrics"), bare._plane.ca, bare._plane.identity)
    started.wait_until_ready()
    yield started
    started.stop()


@pytest.fixture
def past(bed, prometheus):
    """One cluster's share of a real Prometheus, which other tests' clusters use too."""
    return Past(bed, prometheus)


@pytest.fixture
def bed(bare, tmp_path, monkeypatch):
    """An empty real cluster, which is emptied again afterwards. `sandbox` is only ever read."""
    # Or a connection that another test left open would lend this one its watches and its history.
    monkeypatch.setattr("opskit.cluster.live._shares", WeakValueDictionary())
    made = Bed(bare, tmp_path)
    yield made
    made.clear()
