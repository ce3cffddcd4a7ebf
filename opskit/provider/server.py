"""The gRPC side: transport security, the token check, and dispatch to a backend."""

import hmac
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import grpc

from opskit.config import is_loopback
from opskit.csp import wire_pb2 as wire
from opskit.csp.client import NODE_UID, SERVICE
from opskit.errors import InvalidInput, OpskitError
from opskit.support.strict import read_text

_log = logging.getLogger("opskit.provider")


class Failure(OpskitError):
    """Ends a call with this status. NOT_FOUND and the like tell the caller that nothing ran."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Backend(Protocol):
    """`uid` is that of the Node which the caller means, or empty if it did not say."""

    def preflight(self, verb: str, node: str, uid: str) -> None:
        """Raise the `Failure` that "reboot" or "terminate" is sure to end in."""

    def reboot(self, node: str, uid: str) -> str:
        """Ask once, and return a request id."""

    def terminate(self, node: str, uid: str) -> str: ...

    def is_ready(self, node: str, request_id: str) -> bool: ...


class Server:
    """Listens from construction until `stop`."""

    def __init__(
        self,
        backend: Backend,
        listen: str = "127.0.0.1:0",
        *,
        cert_file: str = "",
        key_file: str = "",
        token_file: str = "",
    ) -> None:
        host, _, port = listen.rpartition(":")
        if not (host and port.isdigit()):
            raise InvalidInput(f"The address to listen on, {listen!r}, must be host:port.")
        if bool(cert_file) != bool(key_file):
            raise InvalidInput("TLS needs both `cert_file` and `key_file`. Set the other one.")
        if not is_loopback(host) and not (cert_file and token_file):
            raise InvalidInput(
                f"Anyone who reaches {listen} could reboot machines. Set `cert_file`, `key_file` "
                "and `token_file`, or listen on 127.0.0.1."
            )
        self._token_file = token_file
        if token_file:
            self._token()
        # With port reuse, a second provider would silently take half of the calls.
        self._server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.so_reuseport", 0)])
        self._server.add_generic_rpc_handlers([self._handlers(backend)])
        try:
            if cert_file:
                pair = read_text(Path(key_file)).encode(), read_text(Path(cert_file)).encode()
                bound = self._server.add_secure_port(listen, grpc.ssl_server_credentials([pair]))
            else:
                bound = self._server.add_insecure_port(listen)
        except RuntimeError:
            raise InvalidInput(
                f"Cannot listen on {listen}. Check that the port is free, and that the "
                "certificate and its key belong together."
            ) from None
        self.address = f"{host}:{bound}"
        self._server.start()

    def stop(self, grace: float | None = None) -> None:
        self._server.stop(grace).wait()

    def _token(self) -> bytes:
        if not (token := read_text(Path(self._token_file)).strip()):
            raise InvalidInput(f"{self._token_file} is empty. Write a long random token to it.")
        return f"Bearer {token}".encode()

    def _handlers(self, backend: Backend) -> grpc.GenericRpcHandler:
        def reboot(request: Any, uid: str) -> dict[str, object]:
            return {"request_id": backend.reboot(request.node_name, uid)}

        def terminate(request: Any, uid: str) -> dict[str, object]:
            return {"request_id": backend.terminate(request.node_name, uid)}

        def is_ready(request: Any, _: str) -> dict[str, object]:
            return {"is_ready": backend.is_ready(request.node_name, request.request_id)}

        def preflight(request: Any, uid: str) -> dict[str, object]:
            if request.verb not in ("", "reboot", "terminate"):
                raise Failure(grpc.StatusCode.INVALID_ARGUMENT, "the verb is not known")
            try:
                if request.verb:
                    backend.preflight(request.verb, request.node_name, uid)
            except Failure as failure:  # UNIMPLEMENTED would say that there is no such method.
                raise Failure(grpc.StatusCode.FAILED_PRECONDITION, str(failure)) from None
            return {}

        methods = {
            "SendRebootSignal": reboot,
            "SendTerminateSignal": terminate,
            "IsNodeReady": is_ready,
            "Preflight": preflight,
        }
        handlers = {name: self._handler(name, call) for name, call in methods.items()}
        return grpc.method_handlers_generic_handler(SERVICE, handlers)

    def _handler(
        self, name: str, call: Callable[[Any, str], dict[str, object]]
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        def handle(request: Any, context: grpc.ServicerContext) -> Any:
            metadata = dict(context.invocation_metadata())
            given = str(metadata.get("authorization", "")).encode()
            if self._token_file and not hmac.compare_digest(given, self._token()):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
            _log.info("%s %r from %s", name, request.node_name, context.peer())
            try:
                answer = call(request, str(metadata.get(NODE_UID, "")))
                return getattr(wire, f"{name}Response")(**answer)
            except Failure as failure:
                _log.info("%s %r failed: %s", name, request.node_name, failure)
                context.abort(failure.code, str(failure))

        return grpc.unary_unary_rpc_method_handler(
            handle,
            getattr(wire, f"{name}Request").FromString,
            getattr(wire, f"{name}Response").SerializeToString,
        )
