"""Signs that a YAML document lost its end, which its syntax does not show.

kubectl sorts keys, so a cut takes the fields that sort last, and some of those are always there.
"""

from typing import Any

_PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
# For each kind, the last field that matters among those that the server always writes.
_LAST_FIELD = {
    ("v1", "Node"): ("status", "nodeInfo"),
    ("v1", "Pod"): ("status", "phase"),
    ("v1", "Event"): ("reason",),
    ("batch/v1", "Job"): ("status",),
    ("policy/v1", "PodDisruptionBudget"): ("status", "expectedPods"),
}


def is_cut_list(document: object) -> bool:
    """Whether it is a List that ends before its `kind: List`, or within that line."""
    match document:
        case {"items": list() | None, "metadata": _}:
            return False
        case {"items": list() | None, **rest}:
            typed = "apiVersion" in rest or "api_version" in rest
            return typed and not str(rest.get("kind")).endswith("List")
    return False


def is_end_of_list(document: object) -> bool:
    """Whether it is only what follows a List's items."""
    return (
        isinstance(document, dict)
        and document.keys() == {"kind", "metadata"}
        and document["kind"] == "List"
    )


def missing_end(document: Any) -> str:
    """What its last object lacks that the server always writes. Empty if it seems whole."""
    match document:
        case [*_, last]:
            return missing_end(last)
        case {"items": [*_, dict(last)], **rest} if list(document)[-1] == "items":
            kind = str(rest.get("kind")).removesuffix("List")
            return missing_end({"apiVersion": rest.get("apiVersion"), "kind": kind} | last)
        case {"apiVersion": str(version), "kind": str(kind), "metadata": dict(metadata)}:
            path = _LAST_FIELD.get((version, kind))
            # A manifest that was never stored has no status to lose.
            if path and metadata.get("creationTimestamp") and not _has(document, path):
                return f"{kind} {metadata.get('name', 'with no name')} has no {'.'.join(path)}"
    return ""


def _has(value: Any, path: tuple[str, ...]) -> bool:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    half_a_phase = any(phase != value and phase.startswith(str(value)) for phase in _PHASES)
    return value is not None and not (path[-1] == "phase" and half_a_phase)
