"""Where one GPU is at fault and the job held only some of the node's: whose was it?

Kubernetes does not say which GPUs a pod had, so a neighbour's fate is the only clue.
"""

from collections.abc import Iterator, Sequence

from opskit.cluster.reader import Reader
from opskit.cluster.selectors import named
from opskit.discovery.attempts import Attempt, Member
from opskit.errors import Unavailable
from opskit.evidence.observations import HELD, NOT_HELD, Meaning, Observation
from opskit.evidence.sources.nodes import NAME, gpus_held
from opskit.model.gaps import Gap, gap_from
from opskit.model.kinds import NODES


def sharing(
    reader: Reader, attempt: Attempt, seen: Sequence[Observation]
) -> Iterator[Observation | Gap]:
    """For each node of which any source has named a GPU."""
    suspect = {
        each.node
        for each in seen
        if each.gpu and not each.pod and each.code not in (HELD, NOT_HELD)
    }
    replaced = {each.node for each in seen if each.meaning is Meaning.GONE}
    on_node: dict[str, list[Member]] = {name: [] for name in sorted(suspect - replaced - {""})}
    if not on_node:
        return
    for member in attempt.members:
        on_node.get(member.pod.node_name, []).append(member)
    for name, members in on_node.items():
        if not members or not all(map(_states_its_gpus, members)):
            continue
        node = reader.read(NODES, only=named([name])).get(name)
        held = gpus_held(members)
        if node and held < node.gpu_capacity:
            text = f"The job held {held} of the {node.gpu_capacity} GPUs there"
            yield Observation(NAME, "shared", Meaning.SHARED, text, node=name)
            yield from _neighbours(reader, name, members)


def _states_its_gpus(member: Member) -> bool:
    """A deleted pod's requests may be unknown, and a DRA claim's size is not in the pod."""
    spec = member.pod.spec
    return bool(spec.containers) and not spec.resource_claims


def _neighbours(reader: Reader, node: str, members: list[Member]) -> Iterator[Observation | Gap]:
    ours = {member.pod.key for member in members}
    try:
        neighbours = reader.pods_on(node)
    except Unavailable as error:
        yield gap_from(f"pods on {node}", error)
        return
    for pod in neighbours:
        end = pod.exit
        if end and end.exit_code and pod.key not in ours and pod.gpus:
            text = f"{pod.key}, which is another job's, failed there"
            time = end.finished_at
            yield Observation(NAME, "neighbour", Meaning.SHARED, text, node=node, time=time)
