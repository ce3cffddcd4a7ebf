"""Finding journals and rollouts in their ConfigMaps, including those that cannot be read."""

import contextlib
import dataclasses
import secrets
from collections.abc import Iterable
from typing import Generic, NamedTuple

import msgspec

from opskit.cluster.journal_labels import NODE_UID, labels_for
from opskit.cluster.live import LiveCluster
from opskit.cluster.reader import Reader
from opskit.config import Config
from opskit.discovery.labels import frameworks
from opskit.errors import InvalidInput, NotFound, did_you_mean
from opskit.model.decoding import Json
from opskit.model.journal import Journal, Rollout, S, Stored
from opskit.model.journal_encoding import DATA_KEY, as_data, read_stored
from opskit.model.kinds import CONFIG_MAPS, JOURNALS, ROLLOUT_PAGES, ROLLOUTS, Kind
from opskit.model.node import Node
from opskit.model.objects import ConfigMap
from opskit.model.pages import with_pages
from opskit.remediation.engine.spec import LOCK

OPEN = "open"
FINISHED = "finished"
REQUESTED_BY = "opskit.dev/requested-by"


class Unreadable(NamedTuple):
    config_map: ConfigMap
    why: str

    @property
    def node_name(self) -> str:
        """As far as its text still says."""
        with contextlib.suppress(msgspec.DecodeError, LookupError, TypeError):
            return str(msgspec.json.decode(self.config_map.data[DATA_KEY])["node"]["name"])
        return ""

    def name_among(self, nodes: Iterable[Node]) -> str:
        uid = self.config_map.labels.get(NODE_UID)
        return self.node_name or next((node.name for node in nodes if node.uid == uid), "")


@dataclasses.dataclass(frozen=True)
class Listed(Generic[S]):
    records: list[S]
    unreadable: list[Unreadable]


def new_id(kind: str) -> str:
    return f"opskit-{kind}-{secrets.token_hex(5)}"


def record_kind(record: type[Stored]) -> Kind[ConfigMap]:
    return JOURNALS if record is Journal else ROLLOUTS


def record_in(config_map: ConfigMap) -> type[Journal | Rollout]:
    return Journal if JOURNALS.label in config_map.labels else Rollout


def is_finished(config_map: ConfigMap) -> bool:
    """By its label, which every format keeps."""
    return config_map.labels.get(record_kind(record_in(config_map)).label) == FINISHED


def body_of(record: Stored, config: Config) -> Json:
    labels = {record_kind(type(record)).label: OPEN if record.open else FINISHED}
    if isinstance(record, Journal):
        jobs = (job for pod in record.pods for job in frameworks(config.jobs).names(pod))
        labels |= labels_for(config, record.node.name, jobs)
        labels[NODE_UID] = record.node.uid
    return {"metadata": {"labels": labels}, "data": as_data(record)}


def list_stored(cluster: LiveCluster, record: type[S], selector: str = "") -> Listed[S]:
    """Fresh from the server. `selector` continues the kind's own label, as in `=open`."""
    kind = record_kind(record)
    narrowed = dataclasses.replace(kind, label=kind.label + selector)
    listed = Listed[S]([], [])
    for config_map in cluster.api.all(narrowed, cluster.lock_namespace):
        try:
            listed.records.append(read_stored(record, config_map))
        except InvalidInput as error:
            listed.unreadable.append(Unreadable(config_map, str(error)))
    return listed


def list_open(cluster: LiveCluster, record: type[S]) -> Listed[S]:
    return list_stored(cluster, record, f"={OPEN}")


def past_actions(cluster: LiveCluster, node_uid: str) -> list[Journal]:
    """Those that got as far as holding the node, oldest first."""
    found = list_stored(cluster, Journal, f",{NODE_UID}={node_uid}").records
    locked = (journal for journal in found if journal.done(LOCK))
    return sorted(locked, key=lambda journal: journal.start_time)


def locate(cluster: LiveCluster, id: str) -> ConfigMap:
    found = cluster.api.get(CONFIG_MAPS, id, cluster.lock_namespace)
    if found and {JOURNALS.label, ROLLOUTS.label} & found.labels.keys():
        return found
    known = [each.id for kind in (Journal, Rollout) for each in list_open(cluster, kind).records]
    raise NotFound(f"There is no action {id!r}.{did_you_mean(id, known)} See `opskit actions`.")


def find(cluster: LiveCluster, id: str) -> Journal | Rollout:
    return read_record(cluster, locate(cluster, id))


def read_record(cluster: LiveCluster, config_map: ConfigMap) -> Journal | Rollout:
    if record_in(config_map) is Rollout:
        return read_rollout(cluster, config_map)
    return read_stored(Journal, config_map)


def read_rollout(cluster: LiveCluster, config_map: ConfigMap) -> Rollout:
    """With its pages, fresh from the server."""
    rollout = read_stored(Rollout, config_map)
    its_own = dataclasses.replace(ROLLOUT_PAGES, label=f"{ROLLOUT_PAGES.label}={rollout.id}")
    pages = cluster.api.all(its_own, config_map.namespace) if rollout.details.pages else ()
    return with_pages(rollout, pages)


def seen_rollout(reader: Reader, config_map: ConfigMap, fresh: bool = False) -> Rollout:
    """With its pages, from a watch or a recording."""
    rollout = read_stored(Rollout, config_map)
    if not rollout.details.pages:
        return rollout
    found = reader.require(ROLLOUT_PAGES, reader.lock_namespace, fresh=fresh)
    pages = found.lookup(_by_rollout, rollout.id)
    if len(pages) < rollout.details.pages and not fresh:  # One watch may be ahead of the other.
        return seen_rollout(reader, config_map, fresh=True)
    return with_pages(rollout, pages)


def _by_rollout(page: ConfigMap) -> tuple[str]:
    return (page.labels.get(ROLLOUT_PAGES.label, ""),)
