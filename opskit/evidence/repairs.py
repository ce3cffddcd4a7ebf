"""What opskit, NVSentinel's janitor and Karpenter have recorded of their work on nodes."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from opskit.cluster.journal_labels import journals_of_nodes
from opskit.cluster.reader import Reader, is_still_rebooting
from opskit.detection.gpu_faults import read_fault
from opskit.evidence.observations import (
    CURED,
    PAIR_FAILED,
    PAIR_PASSED,
    TEST_FAILED,
    TEST_PASSED,
    Meaning,
    Observation,
)
from opskit.evidence.signatures import Signatures
from opskit.evidence.xids import gpu_of
from opskit.model.claims import NODE_POOL
from opskit.model.gaps import Gap
from opskit.model.journal import BurnIn, Journal, State, Tested
from opskit.model.kinds import JANITOR_REQUESTS, NODE_CLAIMS
from opskit.model.node import Node
from opskit.model.objects import JobLike

JOURNALS = "journals"
JANITOR = "janitor"
_QUOTED_LINES = 6


def repairs(
    reader: Reader, signatures: Signatures, only: Collection[str] | None
) -> Iterator[Observation | Gap]:
    journals, gaps = journals_of_nodes(reader, only)
    yield from gaps
    for journal in journals:
        yield from _of_journal(journal, signatures, is_still_rebooting(reader, journal))
    ours = {journal.id for journal in journals}
    for kind in JANITOR_REQUESTS:
        found = reader.read(kind)
        yield from found.gaps
        for request in found.all():
            if request.name not in ours:
                yield _of_request(kind.name, request)


def _of_journal(journal: Journal, signatures: Signatures, rebooting: bool) -> Iterator[Observation]:
    node = journal.node.name
    began = journal.start_time
    # A repair clears the condition that called for it, so the journal keeps a copy.
    for fault in journal.faults:
        if fault.since:
            gpu = gpu_of(read_fault(fault.text))
            match = signatures.match(f"Finding {fault.text}")
            meaning = match.signature.meaning if match else Meaning.FAULT
            yield Observation(
                JOURNALS,
                "repaired",
                meaning,
                fault.text,
                time=fault.since,
                until=began,
                node=node,
                gpu=gpu,
            )
    if (lock := journal.step("lock")) and not lock.started:
        return  # It was only asked for.
    if test := journal.details.burn_in:
        yield from _of_burn_in(node, test)
    text = f"{journal.requester} began a {journal.kind}: {journal.options.reason}"
    yield Observation(JOURNALS, "began", Meaning.ACTION, text, time=began, node=node)
    if journal.completion_time:
        text = f"The {journal.kind} ended as {journal.state}. {journal.message}"
        cured = journal.signal is not None and journal.state is State.SUCCEEDED
        code = CURED if cured else "rebooting" if rebooting else "ended"
        yield Observation(
            JOURNALS, code, Meaning.ACTION, text, time=journal.completion_time, node=node
        )


def _of_burn_in(node: str, test: BurnIn) -> Iterator[Observation]:
    """One that timed out or could not run says nothing of the machine."""
    passed, failed = (PAIR_PASSED, PAIR_FAILED) if test.peer else (TEST_PASSED, TEST_FAILED)
    if code := {Tested.PASSED: passed, Tested.FAILED: failed}.get(test.result or Tested.NOT_RUN):
        yield Observation(
            JOURNALS,
            code,
            Meaning.NOTE,
            f"It {test.result} {test}",
            time=test.finished,
            node=node,
            port=test.peer,
            quote="\n".join(test.log.splitlines()[-_QUOTED_LINES:]),
        )


def _of_request(kind: str, request: JobLike) -> Observation:
    """NVSentinel names its own requests `maintenance-NODE-EVENT`, and makes them for faults."""
    node = request.spec.node_name
    time = request.metadata.creation_timestamp or request.status.start_time
    if request.name.startswith("maintenance-"):
        text = f"NVSentinel asked for a {kind} to repair a fault"
        return Observation(JANITOR, "repair", Meaning.REPAIR, text, time=time, node=node)
    text = f"Someone asked the janitor for a {kind} ({request.name})"
    return Observation(JANITOR, "request", Meaning.NOTICE, text, time=time, node=node)


def removal_times(
    reader: Reader, nodes: Iterable[Node], signatures: Signatures
) -> dict[str, datetime]:
    """By node, when its removal began, going by its own deletion or by its NodeClaim."""
    tainted = [
        node
        for node in nodes
        if any(signatures.match(f"Taint {taint.key}={taint.value}") for taint in node.spec.taints)
    ]
    times = {node.name: node.metadata.deletion_timestamp for node in tainted}
    karpenters = {node.provider_id: node.name for node in tainted if NODE_POOL in node.labels}
    claims = reader.read(NODE_CLAIMS).all() if karpenters else []
    for claim in claims:
        if name := karpenters.get(claim.provider_id):
            chosen = claim.condition("DisruptionReason")
            known = (
                times[name],
                claim.metadata.deletion_timestamp,
                chosen.last_transition_time if chosen else None,
            )
            times[name] = min(filter(None, known), default=None)
    return {name: time for name, time in times.items() if time}
