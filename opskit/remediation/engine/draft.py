"""What a check looks at while a plan is being made."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from opskit.cluster.live import LiveCluster
from opskit.config import Config
from opskit.discovery.attempts import Attempt
from opskit.kube.api import Api
from opskit.model.base import Resource
from opskit.model.claims import NodeClaim
from opskit.model.journal import Journal, Options
from opskit.model.kinds import Kind
from opskit.model.node import Node
from opskit.model.objects import DisruptionBudget
from opskit.model.pod import Pod
from opskit.remediation.engine.blocker import Blocker, Note

if TYPE_CHECKING:
    from opskit.remediation.engine.spec import ActionSpec


class Need(NamedTuple):
    """A right that is checked before the action starts, and not halfway."""

    verb: str
    kind: Kind[Resource]
    namespace: str = ""
    subresource: str = ""

    def __str__(self) -> str:
        resource = f"{self.kind}/{self.subresource}".rstrip("/")
        return f"{self.verb} {resource}" + (f" in {self.namespace}" if self.namespace else "")


def needs(verbs: str, kind: Kind[Resource], namespace: str = "") -> list[Need]:
    return [Need(verb, kind, namespace) for verb in verbs.split()]


@dataclass(frozen=True, slots=True)
class PodFate:
    """What an action will do with one pod."""

    pod: Pod
    stays: bool
    notes: tuple[str, ...]
    objections: tuple[Blocker, ...] = ()
    pdb: DisruptionBudget | None = None
    moves: bool = False
    """It leaves only once room is held for its replacement."""
    why_no_hold: str = ""
    awaited: bool = False
    """It stays until it has finished, and the action waits for that."""


@dataclass
class Draft:
    """What a check is given while a plan is being made. A check must write nothing.

    Attributes:
        cluster: The connection, for reading.
        node: The node, as it was just read.
    """

    cluster: LiveCluster
    node: Node
    spec: "ActionSpec"
    options: Options
    user: str
    """Who asks for it, which under a runner is not who carries it out."""
    is_for_a_runner: bool = False
    """Then the provider, images and templates of these settings are not those that count."""
    fates: list[PodFate] = field(default_factory=list)
    jobs: list[Attempt] = field(default_factory=list)
    claims: list[NodeClaim] = field(default_factory=list)
    history: list[Journal] = field(default_factory=list)
    """The actions that have already run on this node, oldest first."""

    @property
    def api(self) -> Api:
        return self.cluster.api

    @property
    def config(self) -> Config:
        return self.cluster.config

    @property
    def leaving(self) -> list[PodFate]:
        return [fate for fate in self.fates if not fate.stays]

    @property
    def claim(self) -> NodeClaim | None:
        return self.claims[0] if len(self.claims) == 1 else None


Remark = Blocker | Note | Need
Check = Callable[[Draft], Iterable[Remark]]
