"""What the tests that were run after a failure say of the job's nodes."""

from collections.abc import Iterator

from opskit.evidence.observations import (
    NO_ANSWER,
    PAIR_FAILED,
    PAIR_PASSED,
    TEST_FAILED,
    TEST_PASSED,
    Meaning,
    Observation,
)
from opskit.investigation.case import Case
from opskit.investigation.weights import Clue, Weight
from opskit.investigation.wording import relative
from opskit.support.text import some

_STILL_TELLING = 3 * 86400
"""Seconds after the failure. A later test may have found a later fault."""


def _tests(case: Case, node: str, code: str) -> list[Observation]:
    coded = (sign for sign in case.signs.get(node, ()) if sign.code == code)
    return [sign for sign in coded if 0 < (case.offset(sign.time) or 0) <= _STILL_TELLING]


def _with(case: Case, code: str) -> list[str]:
    return [node for node in case.attempt.nodes if _tests(case, node, code)]


def burn_in_clues(case: Case, node: str) -> Iterator[Clue]:
    def said(seen: Observation) -> str:
        return f"{seen.text}, {relative(case.offset(seen.time) or 0)}."

    for seen in _tests(case, node, TEST_FAILED)[:1]:
        yield Clue(Weight.LIKELY, said(seen), seen, circumstantial=True)
    for seen in _tests(case, node, PAIR_FAILED)[:1]:
        if doubt := _doubt(case, node, seen):
            yield Clue(Weight.UNTIED, f"{said(seen)} {doubt}", seen)
        else:
            yield Clue(Weight.LIKELY, said(seen), seen, circumstantial=not _lost_a_link(case))
    for seen in (*_tests(case, node, TEST_PASSED)[:1], *_tests(case, node, PAIR_PASSED)[:1]):
        yield Clue(Weight.REMARK, said(seen), seen)


def _doubt(case: Case, node: str, failed: Observation) -> str:
    """The peer is taken to be good, unless it fails with everyone."""

    def with_that_peer(code: str) -> list[str]:
        others = (each for each in _with(case, code) if each != node)
        return [n for n in others if any(s.port == failed.port for s in _tests(case, n, code))]

    alike = with_that_peer(PAIR_FAILED)
    if alike and not with_that_peer(PAIR_PASSED):
        return f"So did {some(alike)}, so the fault may be that peer's or the fabric's."
    return ""


def _lost_a_link(case: Case) -> bool:
    signs = (sign for node in case.attempt.nodes for sign in case.signs.get(node, ()))
    seen = (*case.reports, *filter(case.bears_on_it, signs))
    return any(each.meaning in (Meaning.NETWORK, *NO_ANSWER) for each in seen)


def what_would_settle_the_network(case: Case, nodes: list[str]) -> str:
    passed = set(_with(case, PAIR_PASSED))
    if failed := _with(case, PAIR_FAILED):
        return f"{some(failed)} all failed with the same peer. Test one of them with another."
    if untested := [node for node in nodes if node not in passed]:
        cleared = f"{some(sorted(passed))} passed a pair test. " if passed else ""
        return (
            f"{cleared}A burn-in of {some(untested)} with a good node as its peer would settle it."
        )
    return "Each has passed a pair test since, so the fault has gone or lies between them."
