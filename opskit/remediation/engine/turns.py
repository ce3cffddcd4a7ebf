"""Whose turn it is in a rollout. The forecast and the rollout itself both ask here."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from opskit.remediation.engine.budgets import Budgets
from opskit.remediation.engine.occupancy import Occupancy

WIDEST_WAVE = 64


def in_order(names: Sequence[str], jobs: Occupancy) -> list[str]:
    """Idle nodes first, then the smallest jobs, and a wait in vain last. Otherwise as given."""
    return sorted(names, key=lambda name: (jobs.never_empties(name), len(jobs.mates(name))))


class Queue:
    """The nodes still to come. They are sorted once, since a forecast asks for every wave."""

    def __init__(self, names: Sequence[str], jobs: Occupancy, budgets: Budgets | None) -> None:
        given = {name: place for place, name in enumerate(names)}
        self._places = {name: given[name] for name in in_order(names, jobs)}
        self._free = [name for name in self._places if budgets and budgets.adds_nothing(name)]

    def remove(self, name: str) -> None:
        del self._places[name]

    def among(self, names: Iterable[str]) -> list[str]:
        """Those that are still to come, in the order in which the rollout was given them."""
        return sorted(filter(self._places.__contains__, names), key=self._places.__getitem__)

    def candidates(self, budgets: Budgets | None) -> Iterator[str]:
        """In turn. Once the fleet's budget is spent, only those that take nothing from it."""
        for name in self._places:
            if budgets and budgets.is_spent:
                yield from filter(self._places.__contains__, self._free)
                return
            yield name


def idle_instead(
    names: Sequence[str], jobs: Occupancy, budgets: Budgets | None, canary: Collection[str]
) -> str:
    """A node that could be the canary now, in place of one that waits for its jobs."""
    idle = [name for name in names if not jobs.mates(name)]
    return next(iter(_fitting(idle, budgets, canary)), "")


def next_turn(
    queue: Queue,
    jobs: Occupancy,
    budgets: Budgets | None,
    widest: int,
    underway: Collection[str] = (),
) -> list[list[str]]:
    """The nodes that may begin now, a job's together. They are taken out of `budgets`.

    `widest` includes those that are `underway`.
    """
    groups: list[list[str]] = []
    ours = set(underway)
    room = widest - len(ours)
    considered: set[str] = set()
    for name in queue.candidates(budgets):
        if room <= 0:
            break
        if name in considered:
            continue
        group = queue.among({name, *jobs.mates(name)} - considered)
        considered.update(group)
        now = _fitting(group, budgets)[:room]
        # Room is then saved for the whole job, so that it is interrupted once.
        fits_later = len(now) < len(group) <= widest and _fitting(group, budgets, ours) == group
        if now and not fits_later:
            groups.append(now)
            ours.update(now)
        room -= len(now)
        if budgets:
            for node in filter(None, map(budgets.node, now)):
                budgets.count_as_out(node)
    return groups


def _fitting(
    names: list[str], budgets: Budgets | None, once_back: Collection[str] = ()
) -> list[str]:
    """A name that is no node's needs no room. Its turn shows what has become of it."""
    if budgets is None:
        return names
    nodes = {node.name: node for node in filter(None, map(budgets.node, names))}
    fit = {node.name for node in budgets.fitting(nodes.values(), once_back)}
    return [name for name in names if name in fit or name not in nodes]
