"""How a rollout ends, pauses or is aborted. Each of these removes its taints."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionRefused, InvalidInput, NotFound, OpskitError
from opskit.model.journal import Journal, Rollout, State
from opskit.model.journal_encoding import read_stored
from opskit.model.node import Node
from opskit.remediation.engine import final_message, pending_taint
from opskit.remediation.engine.blocker import Code
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.fleet import cordoned_nodes
from opskit.remediation.engine.handle import in_background
from opskit.remediation.engine.notices import News, tell
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.owned import Owned
from opskit.remediation.engine.records import list_open, locate, read_rollout
from opskit.remediation.engine.rollout_pages import Pages
from opskit.remediation.engine.takeover import Lookup, claim_rollout, follow, request_stop
from opskit.remediation.engine.tally import Stage, Tally
from opskit.support.text import count, name_list

_MOST_NAMED = 12
_MOST_QUOTED = 5


class End(NamedTuple):
    state: State
    why: str = ""


def close(
    cluster: LiveCluster, owned: Owned[Rollout], tally: Tally, pages: Pages, end: End, left: str
) -> None:
    """`left` says what taints would not go."""
    owned.amend(tally.applied_to)
    pages.store(with_done=True)
    journals = tally.journals
    counts = final_message.sentences(_counts(owned.record, tally, end))
    parts = [counts, end.why, *_skipped(tally), *tally.unreadable[:_MOST_QUOTED]]
    parts += [each for each in _remarks(journals) if each not in end.why][:_MOST_QUOTED]
    if evicted := sum(len(journal.evicted) for journal in journals):
        parts.append(f"In all it evicted {count(evicted, 'pod')}.")
    nodes = patiently(cluster, lambda: cordoned_nodes(cluster.api))
    if cordoned := [node.name for node in nodes if _has_cordoned(journals, node)]:
        left = final_message.sentences(
            (left, f"Left cordoned: {name_list(cordoned, _MOST_NAMED)}.")
        )
    is_paused = end.state is State.PAUSED
    ended = {
        "state": end.state,
        "message": final_message.sentences((*parts, left)),
        "completion_time": None if is_paused else cluster.now(),
        "details": replace(owned.record.details, progress={}),
    }
    patiently(cluster, lambda: owned.update(None, **ended))
    news, why = _news_of(owned.record)
    tell(cluster, news, owned.record, final_message.sentences((why, counts, left)))
    if is_paused:
        with contextlib.suppress(OpskitError):  # Then whoever resumes waits out the heartbeat.
            owned.let_go()


def _news_of(rollout: Rollout) -> tuple[News, str]:
    if not rollout.open:
        return News.ENDED, ""
    if who := rollout.stop_requested_by:
        return News.PAUSED, f"{who} asked for that."
    return News.STALLED, "It is paused."


def _has_cordoned(journals: list[Journal], node: Node) -> bool:
    """A cordon that was there before, or that came after its turn, is not the rollout's to name."""
    tries = [journal for journal in journals if journal.node.uid == node.uid]
    is_marked = any(each.id in text for each in tries for text in node.annotations.values())
    return is_marked and not all(each.node.cordoned for each in tries)


def _counts(rollout: Rollout, tally: Tally, end: End) -> Iterator[str]:
    if len(rollout.nodes) < rollout.size:
        yield "How many of its nodes were done is unknown."
        return
    yield f"{tally.count(Stage.DONE):,} of {count(rollout.size, 'node')} done."
    failed = [target.name for target in tally.among(Stage.FAILED)]
    if failed and (end.state is State.INCOMPLETE or rollout.options.policy.max_failures):
        yield f"Failed: {name_list(failed, _MOST_NAMED)}."
    if skipped := [target.name for target in tally.among(Stage.SKIPPED)]:
        yield f"Skipped: {name_list(skipped, _MOST_NAMED)}."


def _skipped(tally: Tally) -> list[str]:
    """The reason of a lone one. `rollout_nodes` has them all."""
    return list(tally.skipped.values()) if len(tally.skipped) == 1 else []


def _remarks(journals: list[Journal]) -> list[str]:
    """What the actions that did not succeed may have left going."""
    failed = (journal for journal in journals if journal.state is not State.SUCCEEDED)
    armed = (j for j in failed if j.details.remarks or (j.signal and j.signal.may_land))
    return [repr(journal) for journal in armed]


def abort_rollout(cluster: LiveCluster, id: str, lookup: Lookup) -> Rollout:
    """After it has been asked to stop. A live runner pauses once its actions have ended."""
    while True:
        abort_actions_of(cluster, id, lookup)
        seen = patiently(cluster, lambda: locate(cluster, id))
        try:
            owned = claim_rollout(cluster, seen, even_if_damaged=True)
        except ActionRefused as error:
            if Code.FINISHED in error.codes:
                with contextlib.suppress(InvalidInput):
                    return patiently(cluster, functools.partial(read_rollout, cluster, seen))
                return read_stored(Rollout, seen)
            cluster.api.clock.sleep(cluster.config.timeouts.poll)
        else:
            break
    with owned.beating():
        abort_actions_of(cluster, id, lookup)  # Its runner may have submitted one more, and died.
        end_as_it_stands(cluster, owned, End(State.CANCELLED, f"Aborted by {caller(cluster)}."))
    return owned.record


def end_as_it_stands(cluster: LiveCluster, owned: Owned[Rollout], end: End) -> None:
    rollout = owned.record
    tally = patiently(cluster, lambda: Tally(cluster, rollout))
    if rollout.nodes:
        left = pending_taint.Steering(cluster, owned).end(rollout)
    else:  # A page is lost.
        left = pending_taint.remove_everywhere(cluster, rollout.id)
    close(cluster, owned, tally, Pages(cluster, owned), end, left)


def abort_actions_of(cluster: LiveCluster, rollout: str, lookup: Lookup) -> None:
    """All are told before any is waited for, or the others would go on to their signals."""
    journals = patiently(cluster, lambda: list_open(cluster, Journal)).records
    ours = [journal.id for journal in journals if journal.rollout == rollout]
    for id in ours:
        with contextlib.suppress(ActionRefused, NotFound):  # It has just ended.
            request_stop(cluster, id)
    # Side by side, since each dead runner's heartbeat has to be waited out.
    clock = cluster.api.clock
    wave = [in_background(clock, id, functools.partial(follow, cluster, id, lookup)) for id in ours]
    await_all(cluster, wave)
    for future in wave:
        with contextlib.suppress(NotFound):  # It was withdrawn.
            future.result()


def await_all(cluster: LiveCluster, wave: list[Future[Journal]]) -> None:
    one_ended = threading.Event()
    for future in wave:
        future.add_done_callback(lambda _: one_ended.set())
    while not all(future.done() for future in wave):
        cluster.api.clock.sleep(cluster.config.timeouts.poll, one_ended)
        one_ended.clear()
