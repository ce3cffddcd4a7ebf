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
    is_a_mend,
)
from opskit.investigation.case import Case
from opskit.investigation.sentences import relative
from opskit.investigation.weights import Clue, Weight
from opskit.support.text import name_list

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
    failures = _tests(case, node, PAIR_FAILED)
    if convincing := [seen for seen in failures if not _doubt(case, seen)]:
        seen = convincing[0]
        yield Clue(Weight.LIKELY, said(seen), seen, circumstantial=not _lost_a_link(case))
    elif failures:
        yield Clue(Weight.UNTIED, f"{said(failures[0])} {_doubt(case, failures[0])}", failures[0])
    for seen in (*_tests(case, node, TEST_PASSED)[:1], *_tests(case, node, PAIR_PASSED)[:1]):
        yield Clue(Weight.REMARK, said(seen), seen)


def _doubt(case: Case, failed: Observation) -> str:
    """A lone failure is the node's, on the user's word for the peer. Several need a control."""
    if _has_passed_unrepaired(case, failed):
        return "It has also passed one."
    passes = _all(case, PAIR_PASSED)
    failures = _all(case, PAIR_FAILED)
    others = sorted({seen.node for seen in failures} - {failed.node})
    peer_is_proved = any(failed.port in (seen.port, seen.node) for seen in passes)
    its_peers = {seen.port for seen in failures if seen.node == failed.node}
    if not others or peer_is_proved or (passes and len(its_peers) > 1):
        return ""
    return (
        f"{name_list(others)} failed one too, so the fault may be a peer's, the fabric's or the "
        "test's."
    )


def _all(case: Case, code: str) -> list[Observation]:
    return [seen for node in case.attempt.nodes for seen in _tests(case, node, code)]


def _has_passed_unrepaired(case: Case, failed: Observation) -> bool:
    signs = case.signs[failed.node]
    since = (sign for sign in signs if case.order(sign) > case.order(failed))
    was_repaired = any(map(is_a_mend, since))
    passes = _tests(case, failed.node, PAIR_PASSED)
    return any(case.order(seen) < case.order(failed) or not was_repaired for seen in passes)


def _lost_a_link(case: Case) -> bool:
    signs = (sign for node in case.attempt.nodes for sign in case.signs.get(node, ()))
    seen = (*case.reports, *filter(case.bears_on_it, signs))
    return any(each.meaning in (Meaning.NETWORK, *NO_ANSWER) for each in seen)


def what_would_settle_the_network(case: Case, nodes: list[str]) -> str:
    passed = set(_with(case, PAIR_PASSED))
    if failed := [node for node in _with(case, PAIR_FAILED) if node not in passed]:
        proved = sorted({seen.port for seen in _all(case, PAIR_PASSED)})
        peer = f"{proved[0]}, which has passed with another" if proved else "another peer"
        return (
            "That a pair test failed may not be the node's fault. "
            f"Test {name_list(failed)} with {peer}."
        )
    if untested := [node for node in nodes if node not in passed]:
        cleared = f"{name_list(sorted(passed))} passed a pair test. " if passed else ""
        return (
            f"{cleared}A burn-in of {name_list(untested)} with a good node as its peer would "
            "settle it."
        )
    return "Each has passed a pair test since, so the fault has gone or lies between them."
