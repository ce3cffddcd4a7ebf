"""How an action or a rollout is to treat a busy fleet. It is fixed when the plan is confirmed."""

from enum import StrEnum

from opskit.model.base import Record

POLICY_FORMAT = 1


class Jobs(StrEnum):
    """What becomes of the jobs on a node when its turn comes."""

    SHOWN = ""
    """Those that the plan showed are evicted, and any other holds the node up."""
    EVICT = "evict"
    WAIT = "wait"


class Limits(Record, frozen=True):
    """The `guards` of one set of settings."""

    fleet_budget: int | str
    rack_budget: int | str
    exclude: tuple[str, ...] = ()


class Policy(Record, frozen=True):
    format: int
    jobs: Jobs = Jobs.SHOWN
    deadline: float = 0
    """In seconds: how long a node waits for its jobs, and a rollout for nodes that are held up."""
    max_failures: int = 0
    windows: tuple[str, ...] = ()
    accept_reboots: bool = False
    burn_in: str = ""
    """Only a test's name. What it runs is in the settings of whoever carries it out."""
    peer: str = ""
    limits: Limits | None = None
    """The submitter's, once a runner has claimed the work. The runner's own hold as well."""

    @property
    def is_patient(self) -> bool:
        """A rollout then waits and tries again, where it would otherwise pause."""
        return self.deadline > 0


PLAIN = Policy(POLICY_FORMAT)
"""As the first release acts."""
