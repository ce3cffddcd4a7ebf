"""The runner's loop. Replicas need no leader: a claim is a compare-and-swap, so only one wins."""

import contextlib
import functools
import logging
import math
import os
import re
import secrets
import socket
from concurrent.futures import Future
from typing import NamedTuple

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionRefused, InvalidInput, NotFound, OpskitError
from opskit.model.journal import Journal, Rollout, State
from opskit.model.journal_encoding import read_stored
from opskit.model.kinds import JOURNALS, ROLLOUTS
from opskit.model.objects import ConfigMap
from opskit.remediation import unattended
from opskit.remediation.catalog import Catalog
from opskit.remediation.checks import connection
from opskit.remediation.custody import check_approval_rules
from opskit.remediation.engine.blocker import Code, refuse
from opskit.remediation.engine.detached import be_present, is_unclaimed
from opskit.remediation.engine.final_message import describe
from opskit.remediation.engine.handle import in_background
from opskit.remediation.engine.notices import News, tell
from opskit.remediation.engine.owned import HandedOver
from opskit.remediation.engine.records import OPEN, record_in
from opskit.remediation.engine.states import state_of
from opskit.remediation.steps.burn_in_job import problems_with
from opskit.runner.meters import Meters

log = logging.getLogger("opskit.runner")
_SHORTEST_PERIOD = 0.5
_REQUESTS_OF_A_LOOK = 10
_LONGEST_REST = 3600
"""Seconds before it tries again what it had to leave, or tells again of a stall."""


class _Open(NamedTuple):
    stored: ConfigMap
    record: Journal | Rollout


class Runner:
    """With `adopts`, it also takes over what a kernel has left stalled."""

    def __init__(self, cluster: LiveCluster, adopts: bool = False) -> None:
        refuse("start a runner", connection.may_write(cluster))
        cluster.binding.bind()
        check_approval_rules(cluster)
        # Its name is a key in a ConfigMap.
        host = re.sub(r"[^\w.-]", "-", socket.gethostname(), flags=re.ASCII)
        self.name = f"{host}.{os.getpid()}.{secrets.token_hex(2)}"
        self.meters = Meters(cluster.webhook)
        self._cluster = cluster
        self._adopts = adopts
        self._clock = cluster.api.clock
        self._lease = cluster.config.timeouts.lease
        self._work: dict[str, Future[None]] = {}
        self._left_until: dict[str, float] = {}
        self._rests: dict[str, float] = {}
        self._stalled_since: dict[str, float] = {}
        self._told_at: dict[str, float] = {}
        self._is_first = False
        self._present_at = self._looked_at = self._clock.monotonic() - self._lease
        self._trouble = "It has yet to look at the cluster."

    def run(self) -> None:
        """Until `cluster.leaving` is set. It then hands over what it carries, and returns."""
        leaving = self._cluster.leaving
        poll = self._cluster.config.timeouts.poll
        config = self._cluster.config
        for problem in (*Catalog(config).problems, *problems_with(config)):
            log.warning(problem)
        while not leaving.is_set():
            self._look_or_say_why_not()
            self._clock.sleep(max(poll, _SHORTEST_PERIOD), leaving)
        self._trouble = "It is handing over."
        with contextlib.suppress(OpskitError):
            be_present(self._cluster, self.name, is_leaving=True)
        while not all(future.done() for future in self._work.values()):
            self._clock.sleep(min(poll, _SHORTEST_PERIOD))
        log.info("stopped")

    def why_not_alive(self) -> str:
        patience = self._lease + _REQUESTS_OF_A_LOOK * self._cluster.config.timeouts.request
        is_stuck = self._clock.monotonic() - self._looked_at > patience
        return "Its loop is stuck." if is_stuck else ""

    def why_not_ready(self) -> str:
        return self._trouble

    def _look_or_say_why_not(self) -> None:
        self._looked_at = self._clock.monotonic()
        try:
            self._look()
        except OpskitError as error:
            if str(error) != self._trouble:
                log.warning("cannot look", extra={"facts": {"error": str(error)}})
            self._trouble = str(error)
        else:
            self._trouble = ""
        self.meters.ready.set(not self._trouble)

    def _look(self) -> None:
        now = self._clock.monotonic()
        if now - self._present_at >= self._lease / 4:
            self._is_first = be_present(self._cluster, self.name)[0] == self.name
            self._present_at = now
        self._work = {id: future for id, future in self._work.items() if not future.done()}
        self._left_until = {
            id: until for id, until in self._left_until.copy().items() if until > now
        }
        found = self._open_work()
        for each in filter(self._is_to_claim, found):
            work = functools.partial(self._carry_out, each)
            self._work[each.record.id] = in_background(self._clock, each.record.id, work)
        self._tell_of_stalls(found)

    def _open_work(self) -> list[_Open]:
        """Without the actions of an open rollout, which sees to them."""
        api = self._cluster.api
        namespace = self._cluster.lock_namespace
        found = []
        for kind in (ROLLOUTS, JOURNALS):
            for stored in api.listing(kind, namespace, labels=f"{kind.label}={OPEN}").items:
                with contextlib.suppress(InvalidInput):  # What is damaged is for a person.
                    found.append(_Open(stored, read_stored(record_in(stored), stored)))
        ids = {each.record.id for each in found}
        return [each for each in found if getattr(each.record, "rollout", "") not in ids]

    def _is_to_claim(self, found: _Open) -> bool:
        record = found.record
        if record.id in self._work or record.id in self._left_until:
            return False
        is_a_part = isinstance(record, Journal) and record.rollout
        if record.state is not State.RUNNING or is_a_part:
            return False
        if not (record.details.detached or self._adopts):
            return False
        # Only a hint. The claim itself waits to see a whole lease go by with no write.
        silence = (self._cluster.now() - (record.heartbeat or record.start_time)).total_seconds()
        return not record.runner or silence > record.lease_seconds / 2

    def _carry_out(self, found: _Open) -> None:
        record = found.record
        about = {"id": record.id, "kind": record.kind, "user": record.requester}
        try:
            claimed = unattended.claim(self._cluster, found.stored)
            how = "submitted" if is_unclaimed(record) else "taken-over"
            self.meters.claims.labels(how).inc()
            log.info("claimed", extra={"facts": about | {"how": how}})
            with self.meters.carrying.track_inprogress():
                ended = unattended.see_through(self._cluster, claimed)
        except HandedOver:
            log.info("handed over", extra={"facts": about})
        except Exception as error:
            lost_the_race = isinstance(error, NotFound) or (
                isinstance(error, ActionRefused) and error.codes & {Code.ALIVE, Code.FINISHED}
            )
            if not lost_the_race:
                rest = min(2 * self._rests.get(record.id, self._lease / 2), _LONGEST_REST)
                self._rests[record.id] = rest
                self._left_until[record.id] = self._clock.monotonic() + rest
                self.meters.interruptions.inc()
                log.warning("interrupted", extra={"facts": about | {"error": describe(error)}})
        else:
            if not ended.open:
                self.meters.endings.labels(ended.kind, ended.state).inc()
            what = "paused" if ended.open else "ended"
            log.info(what, extra={"facts": about | {"state": ended.state, "how": ended.message}})

    def _tell_of_stalls(self, found: list[_Open]) -> None:
        """Of all the replicas, only the first by name does."""
        now = self._clock.monotonic()
        since = {}
        for record in (each.record for each in found):
            if state_of(record, self._cluster.now()) != "stalled":
                continue
            since[record.id] = self._stalled_since.get(record.id, now)
            is_news = now - self._told_at.get(record.id, -math.inf) > _LONGEST_REST
            if not (is_news and now - since[record.id] > self._lease):
                continue
            self._told_at[record.id] = now  # In every replica, since any may be the first later.
            if self._is_first:
                log.warning("stalled", extra={"facts": {"id": record.id, "user": record.requester}})
                tell(self._cluster, News.STALLED, record, "Someone has to resume or abort it.")
        self._stalled_since = since
        self.meters.stalled.set(len(since))
