"""The options under a plan. Each is an argument of `plan` or `plan_rollout`, by its name."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from opskit.remediation import ActionSpec
from opskit.widgets.kit import controls
from opskit.widgets.kit.elements import Child, fold, row

Options = dict[str, Any]
_AUTOMATIC = "automatic"
_NONE = "none"
_AS_SHOWN = "evict those shown"
_JOBS = {"wait for them": "wait", "evict all, also later ones": "evict"}
_TICKS = ("reserve", "detach", "accept_reboots")
_FOLDED = ("deadline", "max_failures", "window", "accept_reboots", "burn_in", "peer")
NAMES = frozenset({"gpus", "route", "jobs", *_TICKS, *_FOLDED})


def with_option(options: Options, name: str, typed: str) -> Options:
    others = {key: each for key, each in options.items() if key != name}
    text = typed.strip()
    # No GPU is never taken for all of them.
    if name != "gpus" and text in ("", _AUTOMATIC, _NONE, _AS_SHOWN):
        return others
    if name == "max_failures" and text.isdecimal():
        return others | {name: int(text)}
    return others | {name: True if name in _TICKS else _JOBS.get(text, text)}


class Choices:
    """`on_change` is given an option's name, and what its control now holds."""

    def __init__(
        self,
        spec: ActionSpec,
        is_rollout: bool,
        burn_ins: list[str],
        options: Options,
        on_change: Callable[[str, str], None],
    ) -> None:
        self._spec = spec
        self._is_rollout = is_rollout
        self._burn_ins = burn_ins
        self._options = options
        self._on_change = on_change

    def draw(self) -> Iterator[Child]:
        is_a_burn_in = self._spec.name == "burn-in"
        yield row(*self._usual(), *(self._burn_in() if is_a_burn_in else ()), self.detach())
        if more := [*self._limits(), *(() if is_a_burn_in else self._gate())]:
            yield fold("options", "More options", row(*more))

    def detach(self) -> Child:
        return self._tick("Leave it to the runner, so that it outlives this kernel", "detach")

    def _usual(self) -> Iterator[Child]:
        spec = self._spec
        if spec.choose_gpus:
            yield self._field("GPUs", "gpus", 'UUIDs or PCI ids, or "all"')
        if len(spec.routes) > 1:
            yield self._choice("Route", "route", _AUTOMATIC, *(route.name for route in spec.routes))
        if spec.can_wait:
            policies = list(_JOBS) if self._is_rollout else list(_JOBS)[:1]
            yield self._choice("Jobs", "jobs", _AS_SHOWN, *policies)
        if spec.offers_reserve and (
            self._options.get("jobs") != "wait" or "reserve" in self._options
        ):
            yield self._tick("Reserve room elsewhere before evicting", "reserve")

    def _limits(self) -> Iterator[Child]:
        if self._is_rollout or "jobs" in self._options or "deadline" in self._options:
            yield self._field("Deadline", "deadline", "How long to wait, such as 6h")
        if self._is_rollout:
            yield self._field("Most failures", "max_failures", "0")
            yield self._field("Window", "window", "Mon-Fri 22:00-06:00 Europe/Berlin")
            if self._spec.if_rebooted:
                yield self._tick("A reboot by someone else counts", "accept_reboots")

    def _gate(self) -> Iterator[Child]:
        if self._spec.offers_burn_in and (self._burn_ins or "burn_in" in self._options):
            yield self._choice("Burn-in before the uncordon", "burn_in", _NONE, *self._burn_ins)

    def _burn_in(self) -> Iterator[Child]:
        yield self._choice("Test", "burn_in", _AUTOMATIC, *self._burn_ins)
        yield self._field("Peer", "peer", "A good, idle node, for a pair test")

    def _field(self, label: str, name: str, hint: str) -> Child:
        value = str(self._options.get(name, ""))
        on_enter = partial(self._on_change, name)
        return controls.field(
            label, name, value, on_enter=on_enter, hint=hint, also_on_leaving=True
        )

    def _choice(self, label: str, name: str, *among: str) -> Child:
        value = self._options.get(name, among[0])
        chosen = next((words for words, each in _JOBS.items() if each == value), value)
        listed = dict.fromkeys((*among, chosen))
        return controls.choice(label, name, listed, chosen, partial(self._on_change, name))

    def _tick(self, label: str, name: str) -> Child:
        is_on = bool(self._options.get(name))
        on_change = partial(self._on_change, name)
        return controls.checkbox(label, name, checked=is_on, on_change=on_change)
