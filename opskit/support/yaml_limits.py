"""How deep YAML may nest, and how far its aliases may multiply it."""

from collections.abc import Iterable

import yaml

from opskit.errors import InvalidInput

MOST_DEPTH = 200
_MOST_ALIASED_VALUES = 1_000_000
_MOST_ALIASED_CHARACTERS = 32 * 2**20


def check_limits(events: Iterable[yaml.Event], source: object) -> None:
    """Walk the events first: building a deep or self-multiplying document could crash Python."""
    anchors: dict[str | None, tuple[int, int, int]] = {}  # Values, characters and depth.
    opened: list[tuple[str | None, int, int]] = []
    deepest = [0]  # For the stream and each open collection, the deepest level below it.
    values = characters = aliased_values = aliased_characters = 0
    for event in events:
        values += 1
        if isinstance(event, yaml.ScalarEvent):
            characters += len(event.value)
            anchors[event.anchor] = 1, len(event.value), 0
            continue
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            deepest.append(len(opened))
            anchors[event.anchor] = _MOST_ALIASED_VALUES + 1, 0, 0  # Until it ends, it is a cycle.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            level = deepest.pop()
            deepest[-1] = max(deepest[-1], level)
            anchors[anchor] = (
                values - values_before,
                characters - characters_before,
                level - len(opened),
            )
        elif isinstance(event, yaml.AliasEvent):
            more_values, more_characters, depth = anchors.get(event.anchor, (1, 0, 0))
            values += more_values
            aliased_values += more_values
            characters += more_characters
            aliased_characters += more_characters
            deepest[-1] = max(deepest[-1], len(opened) + depth)
        if (
            deepest[-1] > MOST_DEPTH
            or aliased_values > _MOST_ALIASED_VALUES
            or aliased_characters > _MOST_ALIASED_CHARACTERS
        ):
            raise InvalidInput(
                f"{source} nests deeper than {MOST_DEPTH} levels, or its aliases expand past "
                f"{_MOST_ALIASED_VALUES:,} values or {_MOST_ALIASED_CHARACTERS // 2**20} MiB. "
                "No Kubernetes object does: check where it came from."
            )
