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

    def reboot(self, node: str) -> str:
        found = self._node(node)
        self.send("reboot", found)
        return found.boot_id

    def terminate(self, node: str) -> str:
        found = self._node(node)
        self.send("terminate", found)
        return found.uid

    def is_ready(self, node: str, request_id: str) -> bool:
        found = self._node(node)
        return found.ready and found.boot_id not in ("", request_id)

    def _node(self, name: str) -> Node:
        try:
            found = self._api.get(NODES, name)
        except OpskitError as error:
            code = grpc.StatusCode.FAILED_PRECONDITION
            raise Failure(code, f"failed to get node {name!r}: {error}") from None
        if found is None:
            raise Failure(grpc.StatusCode.NOT_FOUND, f"the provider's cluster has no node {name!r}")
        return found
