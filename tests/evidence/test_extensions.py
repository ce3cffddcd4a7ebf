"""A team's own sources, detectors and signatures, by argument, by config and by entry point."""

from unittest.mock import Mock

import pytest

import opskit
from opskit.discovery.directory import Directory
from opskit.errors import InvalidInput
from opskit.evidence import Meaning, Observation
from opskit.support import plugins
from tests.support.bed import ROOT
from tests.support.incidents import Rank, answer, dump, why
from tests.support.objects import at

SIGNATURES = ROOT / "tests" / "fixtures" / "signatures-1.yaml"
TEAM = f"""
from datetime import datetime
from opskit import DetectionResult
from opskit.detection import Evidence
from opskit.evidence import Meaning, Observation

WHEN = datetime.fromisoformat("{at(-5).isoformat()}")
SIGNATURES = r"{SIGNATURES}"

class Power:
    name = "power"

    def observe(self, reader, attempt, window):
        node = attempt.nodes[1]
        yield Observation("power", "psu", Meaning.FAULT, "A supply failed", time=WHEN, node=node)

class Fans:
    name = "fans"

    def validate(self):
        pass

    def detect(self, node):
        since = (Evidence("", WHEN),)
        return DetectionResult(node.name == "n1", node.name, "Fan", "It stopped", evidence=since)
"""
PARTS = {"sources": "Power", "detectors": "Fans", "signatures": "SIGNATURES"}
RANKS = [Rank(""), Rank("selfcheck: checksum differs on device 3")]


@pytest.fixture
def team(tmp_path, monkeypatch):
    (tmp_path / "our_team.py").write_text(TEAM)
    monkeypatch.syspath_prepend(tmp_path)
    plugins._installed.cache_clear()
    yield __import__("our_team")
    plugins._installed.cache_clear()


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("way", ["argument", "config", "entry point", "not at all"])
def test_it_takes_part_in_the_verdict(team, tmp_path, part, way):
    options, settings, name = {}, "", PARTS[part]
    if way == "argument":
        options[part] = [SIGNATURES if part == "signatures" else getattr(team, name)()]
    elif way == "config":
        settings = (
            f"[evidence]\n{part} = ['{SIGNATURES if part == 'signatures' else f'our_team:{name}'}']"
        )
    elif way == "entry point":
        (info := tmp_path / "our_team-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: our-team\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[opskit.{part}]\nours = our_team:{name}\n")
    (config := tmp_path / "opskit.toml").write_text(settings)
    found = opskit.investigate(dump(RANKS, config=config), "ml", "train", **options)
    assert answer(found)[2] == ([] if way == "not at all" else ["n1"])


def test_a_signature_replaces_the_built_in_one_of_its_code(tmp_path):
    ours = "{code: exception, meaning: environment, says: X, pattern: Key, examples: [KeyError]}"
    (path := tmp_path / "s.yaml").write_text(f"signatures: [{ours}]")
    verdicts = [
        why([Rank(f"{name}: x")], signatures=path).verdict for name in ("KeyError", "TypeError")
    ]
    assert verdicts == ["environment", "inconclusive"]


class Gives:
    name = "ours"

    def __init__(self, *found):
        self.found = found

    def observe(self, reader, attempt, window):
        for each in self.found:
            if isinstance(each, Exception):
                raise each
            yield each


@pytest.mark.parametrize("where", [{"pod": "train-1"}, {"rank": 9}, {"node": "n1"}])
def test_one_of_node_pod_and_rank_is_enough(where):
    seen = Observation("ours", "x", Meaning.FAULT, "Broken", time=at(-1), **where)
    assert answer(why(RANKS, sources=[Gives(seen)])) == ("node", "n1", ["n1"])


@pytest.mark.parametrize(
    ("found", "note"),
    [
        (OSError("token=abc123 was refused"), "token=[redacted]"),
        ("text", "Yield Observations"),
        (
            Observation("ours", "x", Meaning.FAULT, "X", time=at(0).replace(tzinfo=None)),
            "with a zone",
        ),
        (Observation("ours", "x", "broken", "X"), "not a valid Meaning"),
    ],
)
def test_a_source_that_fails_is_a_gap(found, note):
    gap = why(RANKS, sources=[Gives(found)]).gaps[-1]
    assert (gap.source, note in gap.detail) == ("ours", True)


@pytest.mark.parametrize("part", ["sources", "detectors"])
def test_one_that_cannot_be_loaded_is_a_gap(tmp_path, part):
    (config := tmp_path / "opskit.toml").write_text(f"[evidence]\n{part} = ['nowhere:Thing']")
    found = opskit.investigate(dump(RANKS, config=config), "ml", "train")
    assert "nowhere:Thing could not be loaded" in repr(found)


def test_a_wrong_argument_is_an_error():
    with pytest.raises(InvalidInput, match="not an evidence source"):
        why(RANKS, sources=["logs"])


@pytest.mark.parametrize(
    ("name", "blamed", "gaps"), [("N1.example.com", ["n1"], []), ("n77", [], ["power"])]
)
def test_a_sources_name_for_a_node_is_resolved_or_reported(name, blamed, gaps):
    class Power:
        name = "power"

        def observe(self, reader, attempt, window):
            yield Observation("power", "psu", Meaning.FAULT, "It failed", time=at(-5), node=name)

    found = why([Rank(""), Rank("")], sources=[Power()])
    assert (answer(found)[2], [g.source for g in found.gaps if name in g.detail]) == (blamed, gaps)


def test_the_jobs_hosts_are_not_indexed_again_for_each_observation(monkeypatch):
    def indexings(observations):
        class Chatty:
            name = "chatty"

            def observe(self, reader, attempt, window):
                seen = Observation("chatty", "ok", Meaning.NOTE, "Fine", node="n1.example.com")
                return [seen] * observations

        index = Mock(side_effect=Directory._hosts.func)
        with monkeypatch.context() as patch:
            patch.setattr(Directory._hosts, "func", index)
            why(RANKS, sources=[Chatty()])
        return index.call_count

    assert indexings(50) == indexings(1) > 0


def test_a_faults_advice_follows_its_repair(tmp_path):
    (path := tmp_path / "ours.yaml").write_text(
        "signatures:\n  - {code: disk, meaning: fault, says: A disk died, pattern: SCRATCH LOST,\n"
        "     advice: Swap the disk., examples: [SCRATCH LOST]}"
    )
    found = why([Rank("SCRATCH LOST"), Rank("bye", ended=5)], signatures=path)
    assert found.next_step.endswith("then restart the job. Swap the disk.")
