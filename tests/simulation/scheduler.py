"""Virtual time. Each thread of the engine is a greenlet, and only one of them runs at once."""

import heapq
import itertools
from datetime import UTC, datetime

from greenlet import getcurrent, greenlet

from opskit.support.clock import Clock
from tests.support.faults import Killed

EPOCH = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
_LONGEST_RUN = 50_000


class Scheduler:
    def __init__(self):
        self.now = 0.0
        self.tasks = []
        self._main = getcurrent()
        self._due, self._order = [], itertools.count()
        self._waiting = {}

    def spawn(self, process, work):
        task = greenlet(lambda: _until_killed(work), self._main)
        task.process = process
        self.tasks.append(task)
        self._schedule(task, self.now)

    def block(self, seconds, until=None):
        """Called by a task: let the others run for this long, or until the condition holds."""
        task = getcurrent()
        task.process.check_alive()
        self._schedule(task, self.now + seconds)
        if until:
            self._waiting[task] = until
        self._main.switch()
        task.process.check_alive()

    def run(self, until):
        while not until():
            for task in [task for task, holds in self._waiting.items() if holds()]:
                del self._waiting[task]
                self._schedule(task, self.now)
            when, ticket, task = heapq.heappop(self._due)
            if ticket != task.ticket:
                continue
            self.now = when
            assert when < _LONGEST_RUN, "Something never ends"
            self._waiting.pop(task, None)
            if task.process.frozen_until > when:
                self._schedule(task, task.process.frozen_until)
            else:
                task.switch()

    def close(self):
        for task in self.tasks:
            task.process.dead = True
        for task in filter(None, self.tasks):
            task.switch()

    def _schedule(self, task, when):
        task.ticket = next(self._order)
        heapq.heappush(self._due, (when, task.ticket, task))


def _until_killed(work):
    try:
        work()
    except Killed:
        return


class Process(Clock):
    """One kernel's threads and clocks. Its wall clock is wrong by `skew` seconds."""

    def __init__(self, scheduler, name, skew=0.0):
        self.scheduler, self.name, self.skew = scheduler, name, skew
        self.dead, self.frozen_until = False, 0.0
        self.requests = self.bytes = 0
        self._slept = 0.0
        super().__init__()

    def monotonic(self):
        return self.scheduler.now - self._slept

    def wall(self):
        return EPOCH + self.scheduler.now + self.skew

    def sleep(self, seconds, wake=None):
        self.scheduler.block(seconds, wake and wake.is_set)

    def wait_for(self, condition, seconds=_LONGEST_RUN):
        self.scheduler.block(seconds, condition)

    def mutex(self):
        return _Mutex(self)

    def spawn(self, name, work):
        self.scheduler.spawn(self, work)

    def freeze(self, seconds, lid_closed=False):
        """A laptop's monotonic clock stops while it sleeps. A stopped process's does not."""
        if self.frozen_until <= self.scheduler.now:
            self.frozen_until = self.scheduler.now + seconds
            self._slept += seconds * lid_closed

    def check_alive(self):
        if self.dead:
            raise Killed()

    @property
    def busy(self):
        return not self.dead and any(t.process is self and not t.dead for t in self.scheduler.tasks)


class _Mutex:
    def __init__(self, process):
        self._process, self._owner, self._depth = process, None, 0

    def __enter__(self):
        while self._owner not in (None, getcurrent()):
            self._process.wait_for(lambda: self._owner is None)
        self._owner = getcurrent()
        self._depth += 1

    def __exit__(self, *_):
        self._depth -= 1
        if not self._depth:
            self._owner = None
