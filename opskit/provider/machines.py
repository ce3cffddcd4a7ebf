"""What every real backend shares: from a node's name to its machine, and when it is back."""

from abc import ABC, abstractmethod

import grpc

from opskit.errors import OpskitError
from opskit.kube.api import Api
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.provider.server import Failure


class Machines(ABC):
    """A reboot's request id is the boot ID before it, so the server keeps no state."""

    def __init__(self, api: Api) -> None:
        self._api = api

    @abstractmethod
    def send(self, verb: str, node: Node) -> None:
        """Carry out "reboot" or "terminate", once."""

    def check(self, verb: str, node: Node) -> None:  # noqa: B027 - most can do all for any node
        """Raise the `Failure` that `send` is sure to. It touches no machine."""

    def preflight(self, verb: str, node: str, uid: str = "") -> None:
        self.check(verb, self._node(node, uid))

    def reboot(self, node: str, uid: str = "") -> str:
        found = self._node(node, uid)
        self.send("reboot", found)
        return found.boot_id

    def terminate(self, node: str, uid: str = "") -> str:
        found = self._node(node, uid)
        self.send("terminate", found)
        return found.uid

    def is_ready(self, node: str, request_id: str) -> bool:
        found = self._node(node)
        return found.ready and found.boot_id not in ("", request_id)

    def _node(self, name: str, uid: str = "") -> Node:
        try:
            found = self._api.get(NODES, name)
        except OpskitError as error:
            code = grpc.StatusCode.FAILED_PRECONDITION
            raise Failure(code, f"failed to get node {name!r}: {error}") from None
        if found is None:
            raise Failure(grpc.StatusCode.NOT_FOUND, f"the provider's cluster has no node {name!r}")
        if uid not in ("", found.uid):
            message = f"its {name!r} is another machine, so it may serve another cluster"
            raise Failure(grpc.StatusCode.FAILED_PRECONDITION, message)
        return found
