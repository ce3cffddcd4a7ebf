"""Objects saved with the Python client's `to_dict()`, which spells `nodeName` as `node_name`.

The client's own tables could turn them back, but take over a second to import, and refuse an
object that lacks a required field. A test compares these rules with those tables.
"""

import functools
import re
from typing import Any

_SNAKE_KEY = re.compile(r'"[a-z]+(?:_[a-z]+)+"\s*:')
# By their letters alone, since the client's versions split them differently: pod_i_ps, pod_ips.
_IRREGULAR = {
    name.lower(): name
    for name in (
        *("bootID", "containerID", "externalID", "imageID", "machineID", "providerID"),
        *("hostIP", "hostIPs", "podCIDR", "podCIDRs", "podIP", "podIPs"),
        *("hostIPC", "hostPID", "systemUUID"),
    )
}
# The keys of these maps are their owner's words, such as a label `team_name`.
_MAPS = frozenset(
    (
        *("labels", "annotations", "matchLabels", "nodeSelector", "data", "binaryData"),
        *("capacity", "allocatable", "limits", "requests", "overhead", "allocatedResources"),
        *("attributes", "counters", "disruptedPods", "fieldsV1"),
    )
)


def is_snake_case(text: str) -> bool:
    """Whether an object's JSON may be. Its creation time tells at once that most are not."""
    return '"creationTimestamp"' not in text and bool(_SNAKE_KEY.search(text))


def camel_case(value: Any, field: str = "") -> Any:
    """With every field named as the API names it."""
    if isinstance(value, list):
        return [camel_case(item) for item in value]
    if not isinstance(value, dict):
        return value
    renamed = {}
    for key, item in value.items():
        # A device's `nodeSelector` is no map, but has a list of terms.
        name = key if field in _MAPS and not isinstance(item, list) else _api_name(key)
        renamed[name] = camel_case(item, name)
    return renamed


@functools.lru_cache(maxsize=2048)
def _api_name(key: str) -> str:
    first, *rest = key.lstrip("_").split("_")  # A Python keyword has a `_` before it.
    name = first + "".join(word.capitalize() for word in rest)
    return _IRREGULAR.get(name.lower(), name)
