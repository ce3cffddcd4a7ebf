"""Every expected failure. A message names the cause and the next step."""

import difflib
from collections.abc import Iterable


class OpskitError(Exception):
    """Base of every failure that opskit expects."""

    def _render_traceback_(self) -> list[str]:
        # IPython's hook: the message is the useful part, so a notebook shows only that.
        return [f"{type(self).__name__}: {self}"]


class InvalidInput(OpskitError, ValueError):
    """An argument, setting or file cannot be used as given."""


class InvalidRule(InvalidInput):
    """A detection rule does not compile or fails its own examples."""


class RuleError(OpskitError):
    """A valid rule could not be evaluated on one node."""


class Unavailable(OpskitError):
    """opskit could not look. This never means that there is nothing to see."""


class Unreachable(Unavailable):
    """The server gave no answer. A write that ends this way may still have happened."""


class Unauthenticated(Unavailable):
    """Credentials are missing, expired or rejected."""


class NotInstalled(Unavailable):
    """The cluster does not serve this kind of object."""


class NotCaptured(Unavailable):
    """The recording does not hold this kind of object."""


class ApiError(Unavailable):
    """The API server refused a request.

    Args:
        message: What was refused, and the next step.

    Attributes:
        status: The HTTP status, or 0 if there was none.
        causes: Short codes for why, such as "DisruptionBudget". There may be none.
    """

    def __init__(self, message: str, status: int = 0, causes: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.causes = tuple(causes)


class Forbidden(ApiError):
    """RBAC or an admission rule said no.

    Args:
        message: What was refused, and the next step.
    """


class Conflict(ApiError):
    """The object already exists, or changed after it was read.

    Args:
        message: What was refused, and the next step.
    """


class Expired(ApiError):
    """The server no longer remembers that resource version.

    Args:
        message: What was refused, and the next step.
    """


class NotFound(OpskitError, LookupError):
    """opskit looked, and the object is not there."""


class ReadOnly(OpskitError):
    """A write was asked of a connection that may not write."""


class ActionRefused(OpskitError):
    """A guard stopped an action before it changed the node.

    Args:
        message: What stands in the way, and the next step.

    Attributes:
        codes: The codes of the blockers, such as "excluded".
    """

    def __init__(self, message: str, codes: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.codes = frozenset(map(str, codes))


class ActionFailed(OpskitError):
    """An action started and did not succeed. The message says how it left the node."""


class SandboxError(OpskitError):
    """The local control plane could not be installed, started or stopped."""


class StaleDataWarning(UserWarning):
    """An answer came from a cache that has lost contact with the API server."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no known word is close."""
    near = difflib.get_close_matches(word, sorted(set(known)), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
