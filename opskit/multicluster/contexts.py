"""From kubeconfigs to the clusters that they name, each with its own settings or with none."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from opskit.cluster.base import Cluster, name_of
from opskit.cluster.binding import OtherCluster
from opskit.cluster.live import LiveCluster
from opskit.config import Config, find_config, load_config
from opskit.errors import InvalidInput, did_you_mean
from opskit.kube.kubeconfig import Target, context_names, default_paths, resolve
from opskit.kube.transport import Transport
from opskit.multicluster.clusters import PATIENCE, Clusters
from opskit.multicluster.members import Member

FilePath = str | os.PathLike[str]


def connect_all(
    contexts: str | Iterable[str] = (),
    kubeconfigs: FilePath | Iterable[FilePath] = (),
    *,
    config: FilePath | None = None,
    timeout: float = PATIENCE,
) -> Clusters:
    """Open several clusters, to find a job, see health or rank offenders across them.

    They are connected to in parallel when first asked. One that is down is a gap in each answer,
    and is tried again for the next. Each is read-only unless its context's settings allow writes.

    Where different clusters have one context name, that name's settings go only to the cluster
    that their `cluster_uid` or `server` names. The others are read without them.

    Args:
        contexts: The names of contexts. By default, all that the kubeconfigs have.
        kubeconfigs: Files, each of which is read by itself. By default, those in `KUBECONFIG`.
            A context that an earlier file there hides is opened too.
        config: The settings file. By default it is found as `connect` finds it.
        timeout: The seconds that a cluster has to show that it is up, before each answer.

    Returns:
        The clusters, in the order in which they were named.

    Raises:
        InvalidInput: A kubeconfig or the settings cannot be used, or a context is in no file.

    Example:
        >>> clusters = opskit.connect_all()
        >>> clusters.find("llama-70b")[["cluster", "namespace", "state"]].values.tolist()
        [['opskit-sandbox (...)', 'research', 'Failed']]
    """
    names = [contexts] if isinstance(contexts, str) else list(contexts)
    files = [kubeconfigs] if isinstance(kubeconfigs, str | os.PathLike) else list(kubeconfigs)
    settings_file = Path(config) if config else find_config()
    settings = load_config(settings_file)
    places = _chosen(list(_places([Path(each).expanduser() for each in files])), names)
    targets = [(context, _resolved(path, context)) for path, context in places]
    known = [target for _, target in targets if isinstance(target, Target)]
    members = []
    for context, target in targets:
        if isinstance(target, Target):
            servers = {each.server for each in known if each.context == context}
            members.append(_member(target, settings, settings_file, is_shared=len(servers) > 1))
        else:
            members.append(Member(context, context, partial(_refuse, target)))
    return Clusters.of_members(members, timeout)


def _places(files: list[Path]) -> Iterator[tuple[Path | None, str]]:
    """Each context with its file, or with None where kubectl's own merging finds it."""
    if files:
        yield from ((path, name) for path in files for name in context_names(path))
        return
    if not default_paths():
        yield None, resolve(None, None).context
    seen = set()
    for path in dict.fromkeys(default_paths()):
        for name in context_names(path):
            yield (path if name in seen else None), name
            seen.add(name)


def _chosen(
    places: list[tuple[Path | None, str]], names: list[str]
) -> list[tuple[Path | None, str]]:
    known = [context for _, context in places]
    for name in names:
        if name not in known:
            advice = did_you_mean(name, known) or " See `kubectl config get-contexts`."
            raise InvalidInput(f"No kubeconfig has a context {name!r}.{advice}")
    if not places:
        raise InvalidInput("The kubeconfig has no context. See `kubectl config get-contexts`.")
    return [place for name in dict.fromkeys(names or known) for place in places if place[1] == name]


def _resolved(path: Path | None, context: str) -> Target | InvalidInput:
    """One broken entry must not hide the other clusters."""
    try:
        return resolve(path, context)
    except InvalidInput as error:
        return error


def _refuse(error: InvalidInput) -> Cluster:
    raise error


def _member(target: Target, config: Config, file: Path | None, *, is_shared: bool) -> Member:
    def connect_with(settings: Config) -> LiveCluster:
        return LiveCluster(Transport(target, settings.timeouts.request), settings, None, file)

    def connect() -> Cluster:
        own = config.contexts.get(target.context)
        if own is None or not is_shared:
            return connect_with(config)
        try:
            cluster = connect_with(config)
            if own.server or cluster.binding.is_pinned(cluster.binding.identity()):
                return cluster
        except OtherCluster:
            pass
        member.caveat = (
            f"Several clusters have the context {target.context!r}, so this one is read without "
            "that context's settings. Give each a name of its own, with "
            "`kubectl config rename-context`."
        )
        return connect_with(replace(config, contexts={}))

    member = Member(name_of(target.context, target.server), target.context, connect)
    return member
