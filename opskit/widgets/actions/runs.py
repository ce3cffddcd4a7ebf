"""The actions that this kernel is carrying out. They outlive the view that began them."""

import threading
from dataclasses import replace
from typing import Any

from opskit.remediation import Running, Status
from opskit.widgets.kit.section import describe

_running: dict[str, Running[Any]] = {}
_interruptions: dict[str, str] = {}
_begun: set[str] = set()


def carry(running: Running[Any]) -> None:
    id = running.record.id
    _running[id] = running
    _begun.add(id)
    _interruptions.pop(id, None)

    def wait() -> None:
        try:
            running.wait()
        except Exception as error:
            _interruptions[id] = describe(error)
        finally:
            if _running.get(id) is running:
                del _running[id]

    threading.Thread(target=wait, name="opskit-action", daemon=True).start()


def is_here(id: str) -> bool:
    return id in _running


def was_begun_here(id: str) -> bool:
    """Though it may have ended since, or been left to a runner."""
    return id in _begun


def as_known_here(status: Status) -> Status:
    """In an outage its heartbeat stops, and this kernel still knows that it lives."""
    ours = is_here(status.id) or is_here(status.rollout)
    return replace(status, state="running") if ours and status.state == "stalled" else status


def cancel(id: str) -> None:
    """This needs no API server, so it works in an outage."""
    if running := _running.get(id):
        running.cancel()


def interruption(id: str) -> str:
    """Why this kernel stopped short of the end, which it could not put in the journal."""
    return _interruptions.get(id, "")
