"""Three unary calls, each with a deadline and none ever retried."""

from pathlib import Path
from typing import Any, Self

import grpc

from opskit.config import is_loopback
from opskit.csp import wire_pb2 as wire
from opskit.errors import InvalidInput, OpskitError

SERVICE = wire.DESCRIPTOR.services_by_name["CSPProviderService"].full_name
_REFUSALS = (
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNIMPLEMENTED,
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.FAILED_PRECONDITION,
)
# NVSentinel reports these as INTERNAL, though it has not called the cloud.
_REFUSAL_TEXTS = ("failed to get node", "not implemented", "not supported")


class CspError(OpskitError):
    """A call failed. Unless `refused` is true, the provider may have acted all the same."""

    def __init__(self, message: str, code: grpc.StatusCode, refused: bool) -> None:
        super().__init__(message)
        self.code, self.refused = code, refused


class CspClient:
    """Talks to the provider directly: it takes no lock and checks no guard. Prefer `plan`."""

    def __init__(
        self,
        address: str,
        *,
        ca_file: str = "",
        server_name: str = "",
        token_file: str = "",
        tls: bool | None = None,
        timeout: float = 30,
    ) -> None:
        host, _, port = address.rpartition(":")
        if not (host and port.isdigit()) or "/" in host:
            raise InvalidInput(f"The provider address {address!r} must be written as host:port.")
        if tls is None:
            tls = bool(ca_file) or not is_loopback(host)
        if token_file and not tls and not is_loopback(host):
            raise InvalidInput(
                f"A token will not be sent to {address} in plaintext. Turn `tls` on, "
                "or reach the provider through a port-forward on loopback."
            )
        self.address, self._token_file, self._timeout = address, token_file, timeout
        options: list[tuple[str, Any]] = [
            ("grpc.enable_retries", 0),
            ("grpc.use_local_subchannel_pool", 1),  # A new client must not inherit old backoff.
        ]
        if is_loopback(host):
            options.append(("grpc.enable_http_proxy", 0))
        if server_name:
            options.append(("grpc.ssl_target_name_override", server_name))
        if tls:
            trust = grpc.ssl_channel_credentials(_read(ca_file, "ca_file") if ca_file else None)
            self._channel = grpc.secure_channel(address, trust, options)
        else:
            self._channel = grpc.insecure_channel(address, options)

    def check(self) -> None:
        """Raise unless the provider can be reached. It asks nothing of any machine."""
        self._metadata()
        try:  # No provider has this method, so UNIMPLEMENTED is the good answer.
            self._method("Ping")(b"", timeout=min(self._timeout, 5))
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise CspError(
                    f"Cannot reach the provider at {self.address}: {error.details()}. "
                    "Check the address, the port-forward and the TLS settings.",
                    error.code(),
                    refused=True,
                ) from None

    def reboot(self, node: str, action: str = "") -> str:
        """Send one reboot signal and return its request id, which may be empty."""
        request = wire.SendRebootSignalRequest(node_name=node, cr_name=action)
        reply = self._call("SendRebootSignal", request.SerializeToString())
        return wire.SendRebootSignalResponse.FromString(reply).request_id

    def terminate(self, node: str) -> str:
        request = wire.SendTerminateSignalRequest(node_name=node)
        reply = self._call("SendTerminateSignal", request.SerializeToString())
        return wire.SendTerminateSignalResponse.FromString(reply).request_id

    def is_node_ready(self, node: str, request_id: str) -> bool:
        request = wire.IsNodeReadyRequest(node_name=node, request_id=request_id)
        reply = self._call("IsNodeReady", request.SerializeToString())
        return wire.IsNodeReadyResponse.FromString(reply).is_ready

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _metadata(self) -> tuple[tuple[str, str], ...]:
        if not self._token_file:
            return ()
        # Read for every call: projected tokens rotate.
        token = _read(self._token_file, "token_file").decode("ascii", "replace").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InvalidInput(f"{self._token_file} must hold one token on one line. Replace it.")
        return (("authorization", f"Bearer {token}"),)

    def _method(self, name: str) -> "grpc.UnaryUnaryMultiCallable[bytes, bytes]":
        return self._channel.unary_unary(f"/{SERVICE}/{name}")

    def _call(self, method: str, request: bytes) -> bytes:
        metadata = self._metadata()
        try:
            return self._method(method)(request, timeout=self._timeout, metadata=metadata)
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            for _, secret in metadata:
                details = details.replace(secret.removeprefix("Bearer "), "<token>")
            refused = code in _REFUSALS or (
                code is grpc.StatusCode.INTERNAL and any(t in details for t in _REFUSAL_TEXTS)
            )
            message = f"{method} at {self.address} ended with {code.name}: {details.rstrip('.')}."
            raise CspError(message, code, refused) from None


def _read(name: str, setting: str) -> bytes:
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise InvalidInput(
            f"Cannot read the provider's {setting} {name}: {error.strerror}. Check opskit.toml."
        ) from None
