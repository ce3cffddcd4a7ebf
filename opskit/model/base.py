"""What all Kubernetes objects share.

Records mirror Kubernetes' JSON but declare only the fields in use. What is not declared (env
values, commands, managed fields) is never decoded, so it can neither cost time nor leak.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import field

Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A frozen value that encodes as Kubernetes-style JSON."""


class Reference(Record, frozen=True):
    """An owner reference or an object reference."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    namespace: str = ""
    controller: bool = False
    block_owner_deletion: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class Metadata(Record, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Reference, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None


class Condition(Record, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None


def find_condition(conditions: Iterable[Condition], type_: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == type_), None)


def is_true(conditions: Iterable[Condition], type_: str) -> bool:
    return any(c.type == type_ and c.status == "True" for c in conditions)


class Resource(Record, frozen=True):
    """A top-level API object.

    Attributes:
        metadata: Its name, labels, owners and times, without annotations that look like secrets.
    """

    metadata: Metadata = Metadata()

    @property
    def name(self) -> str:
        """Its name, without the namespace."""
        return self.metadata.name

    @property
    def namespace(self) -> str:
        """Its namespace. That of a cluster-scoped object is empty."""
        return self.metadata.namespace

    @property
    def uid(self) -> str:
        """What tells it from an earlier or later object of the same name."""
        return self.metadata.uid

    @property
    def labels(self) -> dict[str, str]:
        """Its labels. Do not change them, since the connection's cache shares the dict."""
        return self.metadata.labels

    @property
    def annotations(self) -> dict[str, str]:
        """Its annotations, without those that look like secrets."""
        return self.metadata.annotations

    @property
    def key(self) -> str:
        """`namespace/name`, or the bare name of a cluster-scoped object."""
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name

    @property
    def terminating(self) -> bool:
        """Whether it has been deleted, and waits for a finalizer or its grace period."""
        return self.metadata.deletion_timestamp is not None

    @property
    def controller(self) -> Reference | None:
        """The owner that controls it, with `kind`, `name` and `uid`, or None."""
        return next((owner for owner in self.metadata.owner_references if owner.controller), None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.key}>"
