"""The real engine, through seeded runs. To replay one, call `run(seed)` in its module."""

import subprocess
import sys

import pytest

from opskit.remediation.catalog import BUILT_IN
from tests.simulation import unattended
from tests.simulation.scenario import CASES, run
from tests.support.bed import ROOT

_BAD_LUCK = ("crash", "lost reply", "pause", "takeover", "outage", "skew", "rival", "rollout")
_UNATTENDED = (
    "handover",
    "killed runner",
    "takeover",
    "approval",
    "own approval",
    "lost reply",
    "failed burn-in",
    "burn-in  succeeded",
    "reboot csp succeeded",
    "rollout incomplete",
)
_IN_CI = range(0, 160)
_IN_SOAK = [range(start, start + 500) for start in range(0, 10_000, 500)]


def _play(play_one, seeds, unseen):
    """All of `seeds`, and as many again at most if chance has yet to bring something about."""
    for seed in range(seeds.start, seeds.stop + len(seeds)):
        if seed not in seeds and not unseen:
            return
        referee = play_one(seed)
        assert not referee.breaches, f"Seed {seed}"
        unseen = unseen - set(referee.seen)
    assert unseen == set()


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(_IN_CI, marks=pytest.mark.cluster),  # Too slow for unit.
        *(pytest.param(each, marks=pytest.mark.soak) for each in _IN_SOAK),
    ],
    ids=lambda seeds: f"{seeds.start}-{seeds.stop}",
)
def test_no_run_breaks_a_promise(seeds):
    successes = [f"{kind} {route} succeeded" for kind, route in CASES]
    _play(run, seeds, {*_BAD_LUCK, *successes})


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(0, 40), marks=pytest.mark.cluster),
        *(pytest.param(range(n, n + 250), marks=pytest.mark.soak) for n in range(0, 1500, 250)),
    ],
    ids=lambda seeds: f"{seeds.start}-{seeds.stop}",
)
def test_no_unattended_run_breaks_a_promise(seeds):
    _play(unattended.run, seeds, set(_UNATTENDED))


def test_every_kind_and_route_is_simulated():
    routes = {(spec.name, route.name) for spec in BUILT_IN for route in spec.routes}
    assert set(CASES) == routes | {(spec.name, "") for spec in BUILT_IN if not spec.routes}


@pytest.mark.e2e
def test_a_seed_replays_the_same_in_any_process():
    code = "from tests.simulation.scenario import run; print([run(n).story for n in range(15)])"
    stories = {
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env={"PYTHONHASHSEED": n})
        for n in "12"
    }
    assert len(stories) == 1
    assert b"succeeded" in stories.pop()
