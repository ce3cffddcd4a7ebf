"""A plan's policy, from the arguments that ask for it and into words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from opskit.cluster.live import LiveCluster
from opskit.errors import InvalidInput
from opskit.model.policy import POLICY_FORMAT, Jobs, Policy
from opskit.model.windows import next_opening, tidy_windows
from opskit.remediation.catalog import choose
from opskit.remediation.engine.detached import live_runners
from opskit.remediation.engine.spec import BURN_IN, ActionSpec
from opskit.remediation.engine.tally import MOST_TRIES
from opskit.remediation.steps.burn_in_job import settings_of
from opskit.support.durations import parse_duration
from opskit.support.text import count, duration_text, stamp

_LONGEST_DEADLINE = 30 * 86400
Deadline = float | str | timedelta | None


@dataclass(frozen=True, kw_only=True)
class Terms:
    """As `plan_rollout` takes them."""

    jobs: str | None = None
    deadline: Deadline = None
    burn_in: str | None = None
    peer: str | None = None
    detach: bool = False
    max_failures: int = 0
    window: str | Iterable[str] | None = None
    accept_reboots: bool = False
    is_rollout: bool = False


def policy_for(cluster: LiveCluster, spec: ActionSpec, terms: Terms) -> Policy:
    """Raises `InvalidInput` for terms that make no sense, or none for this kind."""
    for name in ("detach", "accept_reboots"):
        if (value := getattr(terms, name)) not in (True, False):
            raise InvalidInput(f"`{name}` is True or False, and not {value!r}.")
    failures = terms.max_failures
    if not isinstance(failures, int) or isinstance(failures, bool) or failures < 0:
        raise InvalidInput(
            f"`max_failures` must be a whole number, 0 or more, and not {failures!r}."
        )
    if terms.accept_reboots and not spec.if_rebooted:
        raise InvalidInput(f"A reboot by someone else cannot count as a {spec.name}. Leave it out.")
    jobs = _jobs(spec, terms)
    windows = tidy_windows(terms.window)
    is_unattended = bool(jobs or windows or terms.detach)
    waits = jobs is Jobs.WAIT or (terms.is_rollout and is_unattended)
    if terms.deadline is not None and not (waits or terms.is_rollout):
        raise InvalidInput("A deadline is for waiting for jobs. Ask for that too, or leave it out.")
    usual = cluster.config.timeouts.jobs if waits else 0
    return Policy(
        POLICY_FORMAT,
        jobs=jobs,
        deadline=usual if terms.deadline is None else _seconds(terms.deadline),
        max_failures=failures,
        windows=windows,
        accept_reboots=terms.accept_reboots,
        burn_in=_burn_in(cluster, spec, terms),
        peer=(terms.peer or "").strip(),
    )


def _jobs(spec: ActionSpec, terms: Terms) -> Jobs:
    if not terms.jobs:
        return Jobs.SHOWN
    jobs = Jobs(choose("policy for jobs named", terms.jobs, (Jobs.EVICT, Jobs.WAIT)))
    if not spec.can_wait:
        raise InvalidInput(f"A {spec.name} does not drain a node, so it takes no policy for jobs.")
    # One node is acted on at once, so its jobs are those that the plan shows.
    return jobs if terms.is_rollout or jobs is Jobs.WAIT else Jobs.SHOWN


def _seconds(deadline: Deadline) -> float:
    given: object = deadline
    if isinstance(deadline, str):
        text = deadline.replace(" ", "").lower().replace("min", "m")
        given = parse_duration(f"{text}s" if text.isdigit() else text)
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if (
        not isinstance(seconds, int | float)
        or seconds is True
        or not 0 < seconds <= _LONGEST_DEADLINE
    ):
        raise InvalidInput(
            f"{deadline!r} is no deadline. Give seconds, or a time such as 90m or 48h, of up to "
            f"{duration_text(_LONGEST_DEADLINE)}."
        )
    return seconds


def _known_burn_ins(cluster: LiveCluster, for_a_runner: bool) -> list[str]:
    """The names that whoever carries it out would know, as far as can be told."""
    runners = live_runners(cluster).values() if for_a_runner else ()
    theirs = list(dict.fromkeys(name for runner in runners for name in runner.burn_ins))
    return theirs if runners else list(cluster.config.burn_in)


def _burn_in(cluster: LiveCluster, spec: ActionSpec, terms: Terms) -> str:
    name = terms.burn_in or ""
    if not isinstance(name, str) or not isinstance(terms.peer or "", str):
        raise InvalidInput("Give a burn-in by its name, such as 'dcgm', and a peer by its node's.")
    if not name and spec.name != BURN_IN:
        if terms.peer:
            raise InvalidInput("A peer is for a burn-in. Name one too, such as nccl.")
        return ""
    if not spec.offers_burn_in:
        raise InvalidInput(f"A {spec.name} gives no node back to work, so it takes no burn-in.")
    known = _known_burn_ins(cluster, terms.detach)
    name = name or ("nccl" if terms.peer and "nccl" in known else next(iter(known), ""))
    if terms.detach and name not in known and live_runners(cluster):
        has = ", ".join(known) or "none"
        raise InvalidInput(f"The runner's settings have no burn-in {name!r}. They have: {has}.")
    if not (terms.detach and name):
        settings_of(cluster.config, name)
    return name


def in_words(policy: Policy, is_rollout: bool, now: datetime) -> Iterator[str]:
    """A sentence for each way in which it differs from the plain one."""
    deadline = duration_text(policy.deadline)
    if policy.jobs is Jobs.WAIT:
        yield f"No job is evicted. A node is cordoned until its jobs finish, {deadline} at most."
    elif policy.jobs is Jobs.EVICT:
        yield "Jobs are evicted, and so are any that arrive before a node's turn."
    if is_rollout and policy.jobs is not Jobs.SHOWN:
        yield "Idle nodes go first. A PreferNoSchedule taint steers work off those still to come."
    if is_rollout and policy.is_patient:
        within = " of its windows" if policy.windows else ""
        yield (
            f"A node gets up to {MOST_TRIES} tries, while the others go on. "
            f"It ends if none can begin for {deadline}{within}."
        )
    if policy.max_failures:
        yield f"It goes on past {count(policy.max_failures, 'failure')}, and stops at the next."
    if policy.windows:
        opens = next_opening(policy.windows, now)
        when = f"The next opens at {stamp(opens)}" if opens else "One is open now"
        yield f"Nodes begin only in its windows: {'; '.join(policy.windows)}. {when}."
    if policy.accept_reboots:
        yield "A node that someone else reboots meanwhile counts, once it is verified."
    if policy.burn_in:
        against = f", paired with {policy.peer}," if policy.peer else ""
        yield f"A node must pass the {policy.burn_in} burn-in{against} before it takes work again."
