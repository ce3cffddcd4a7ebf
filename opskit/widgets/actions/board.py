"""Every node of a rollout, with its state. What went wrong comes first, and is spelt out."""

import itertools
from collections import Counter
from collections.abc import Iterator

from opskit.cluster.base import Cluster
from opskit.model.kinds import NODES
from opskit.support.text import count, name_list
from opskit.widgets.kit.elements import (
    Child,
    Element,
    Tone,
    chip,
    fold,
    h,
    island,
    listing,
    muted,
    notice,
    row,
    state,
    tone_of,
    with_code,
    worst_first,
)
from opskit.widgets.kit.links import Place, Target, link, node_link, node_links

Nodes = list[dict[str, str]]
"""The rows of `rollout_nodes`, as text."""

_UNHARMED = ("skipped", "not begun")
_MOST_TILES = 200


def _tone(node: dict[str, str]) -> Tone:
    return tone_of(node["state"]) or Tone.IDLE


def board(nodes: Nodes) -> Iterator[Child]:
    nodes = sorted(nodes, key=lambda each: worst_first(_tone(each)))
    tally = Counter((each["state"], _tone(each)) for each in nodes)
    yield row(*(chip(f"{number:,} {name}", tone) for (name, tone), number in tally.items()))
    yield island(h(".board", *map(_tile, nodes[:_MOST_TILES]), key="board"))
    rest: dict[str, list[str]] = {}
    for each in nodes[_MOST_TILES:]:
        rest.setdefault(each["state"], []).append(each["node"])
    for name, names in rest.items():
        listed = island(h("p.live", ", ".join(names), key="names"))
        yield fold(name, f"{len(names):,} more {name}", listed)
    troubled = (each for each in nodes if _tone(each) in (Tone.BAD, Tone.WARN) and each["why"])
    rows = (
        (node_link(each["node"]), state(each["state"]), h("span", *with_code(each["why"])))
        for each in troubled
    )
    yield listing(("Node", "State", "Why"), itertools.islice(rows, _MOST_TILES), most=1)


def what_is_left(cluster: Cluster, nodes: Nodes) -> Iterator[Child]:
    """Of a rollout that has ended, if several of its actions were cut short. Each says much."""
    begun = (each for each in nodes if each["state"] not in _UNHARMED)
    cut = [each["node"] for each in begun if _tone(each) is not Tone.GOOD]
    if len(cut) < 2:
        return
    done = sum(_tone(each) is Tone.GOOD for each in nodes)
    yield notice(
        Tone.WARN,
        f"{done:,} of {count(len(nodes), 'node')} done. Cut short, and not verified: "
        f"{name_list(cut, 12)}. A signal that was sent to one may still take effect.",
    )
    still_there = filter(None, map(cluster.read(NODES).get, cut))
    if cordoned := [node.name for node in still_there if node.cordoned]:
        advice = " Open each to see how it stands, then uncordon it or repair it again."
        yield h("", h("strong", "Still cordoned: "), node_links(cordoned, 12), ".", advice)
    if unbegun := [each["node"] for each in nodes if each["state"] in _UNHARMED]:
        yield h("", h("strong", "Never begun: "), node_links(unbegun, 12), ".")


def what_an_abort_leaves(nodes: Nodes) -> Iterator[str]:
    def among(*states: str) -> list[str]:
        return [each["node"] for each in nodes if each["state"] in states]

    if busy := among("running", "stalled", "submitted"):
        yield f"Stopped in mid-action, and perhaps left cordoned: {name_list(busy, 12)}."
    if waiting := among("waiting for jobs"):
        yield f"Uncordoned, with their jobs left running: {name_list(waiting, 12)}."
    if unbegun := among("waiting", "held up"):
        yield f"Never begun: {name_list(unbegun, 12)}."


def _tile(node: dict[str, str]) -> Element:
    tone = _tone(node)
    word = node["action"] and link(Target(Place.ACTION, node["action"]), node["state"])
    doing = tone is Tone.BUSY and h("p", node["why"])
    return h(f".{tone}", node_link(node["node"]), " · ", word or muted(node["state"]), doing)
