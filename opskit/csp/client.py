"""Unary calls, each with a deadline and none ever retried."""

import re
from pathlib import Path
from typing import Any, Self

import grpc

from opskit.config import is_loopback
from opskit.csp import wire_pb2 as wire
from opskit.errors import InvalidInput, OpskitError
from opskit.support.text import to_text

SERVICE = wire.DESCRIPTOR.services_by_name["CSPProviderService"].full_name
_BAD_TOKEN = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
_REFUSALS = (
    *_BAD_TOKEN,
    grpc.StatusCode.UNIMPLEMENTED,
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.FAILED_PRECONDITION,
)
_SILENCE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
NODE_UID = "opskit-node-uid"
"""The metadata key under which a signal says which machine of that name it means."""
# NVSentinel reports all of these as INTERNAL. It did not call the cloud, or the cloud said no.
_NO_SUCH_NODE = "failed to get node"
_REFUSAL_TEXTS = re.compile(
    rf"{_NO_SUCH_NODE}|not implemented|not supported|(?i:(invalid|parse|no) provider ?id)"
    r"|UnauthorizedOperation|AccessDenied|InvalidInstanceID|AuthorizationFailed"
    r"|NotAuthorizedOrNotFound|googleapi: Error 40[34]"
)
_PROBE_SECONDS = 10


class CspError(OpskitError):
    """A call to the provider failed.

    Args:
        message: What happened.

    Attributes:
        code: The gRPC status that the call ended with.
        refused: Whether it is certain that the provider did nothing. Otherwise it may have acted
            all the same, so do not send the signal again.
    """

    def __init__(self, message: str, code: grpc.StatusCode, refused: bool) -> None:
        super().__init__(message)
        self.code = code
        self.refused = refused


class CspClient:
    """A client of the service that reboots and terminates machines.

    It talks to the provider directly, so it takes no lock and checks no guard. To repair a node,
    prefer `opskit.plan`. No call is ever retried. Use it in a `with` statement, or call `close`.

    Args:
        ca_file: The authority that signed the provider's certificate. By default gRPC's own list of
            public authorities is trusted.
        server_name: The name on that certificate, if it is not the address's host.
        token_file: A file with a bearer token. It is read again for each call.
        tls: Whether to use TLS. By default it is on, except on loopback with no `ca_file`.
        timeout: The seconds that each call may take.

    Attributes:
        address: The provider, as `host:port`.

    Raises:
        InvalidInput: The address is malformed, `ca_file` cannot be read, or a token would leave
            this machine in plaintext.

    Example:
        >>> from opskit.csp import CspClient
        >>> from opskit.testing import mock_csp
        >>> with mock_csp() as (provider, _), CspClient(provider.address) as client:
        ...     request = client.reboot("gpu-017")
        ...     client.is_node_ready("gpu-017", request)
        True
    """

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
        self.address = address
        self._token_file = token_file
        self._timeout = timeout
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
        """Make sure that the provider can be reached and takes the token. No machine is touched.

        Raises:
            CspError: It cannot be reached, or it refuses.
        """
        self.preflight("", "")

    def preflight(self, verb: str, node: str, node_uid: str = "") -> bool:
        """Do as `check` does, and ask whether the provider could act on this node.

        Only `opskit provider` can answer that question. No machine is touched.

        Args:
            verb: "reboot" or "terminate".
            node: The node's name.
            node_uid: The Node's UID, as for `reboot`.

        Returns:
            Whether it is NVSentinel's provider, which could not be asked about the node.

        Raises:
            CspError: It cannot be reached, or it would refuse.
        """
        request = wire.PreflightRequest(node_name=node, verb=verb).SerializeToString()
        seconds = min(self._timeout, _PROBE_SECONDS)
        try:
            self._call("Preflight", request, node_uid, seconds)
        except CspError as error:
            if error.code is not grpc.StatusCode.UNIMPLEMENTED:
                raise self._unfit(error) from None
            return self._probe(seconds)
        return False

    def _probe(self, seconds: float) -> bool:
        """Others check a token only on their real methods. With no node named, this one is idle."""
        try:
            self._call("IsNodeReady", b"", "", seconds)
        except CspError as error:
            if error.code in (*_SILENCE, *_BAD_TOKEN):
                raise self._unfit(error) from None
            return error.code is grpc.StatusCode.INTERNAL and _NO_SUCH_NODE in str(error)
        return False

    def _unfit(self, error: CspError) -> CspError:
        if error.code in _SILENCE:
            advice = "Check the address, the port-forward and the TLS settings."
            message = f"Cannot reach the provider. {error} {advice}"
        elif error.code in _BAD_TOKEN:
            where = self._token_file or "the file that `csp.token_file` names"
            message = f"The provider does not take the token. {error} Write a new one to {where}."
        else:
            message = f"The provider would refuse. {error} Check `csp.address`, and its settings."
        return CspError(message, error.code, refused=True)

    def reboot(self, node: str, action: str = "", *, node_uid: str = "") -> str:
        """Send one reboot signal. The provider answers before the machine is back.

        Args:
            node: The node's name.
            action: A name for the request, which is sent as `cr_name`.
            node_uid: The Node's UID. Given it, `opskit provider` refuses if its node of that name
                is another machine.

        Returns:
            The request's id, for `is_node_ready`. It may be empty.

        Raises:
            CspError: The call failed. Unless its `refused` is true, the machine may still reboot.
        """
        request = wire.SendRebootSignalRequest(node_name=node, cr_name=action)
        reply = self._call("SendRebootSignal", request.SerializeToString(), node_uid)
        return wire.SendRebootSignalResponse.FromString(reply).request_id

    def terminate(self, node: str, *, node_uid: str = "") -> str:
        """Send one terminate signal, which destroys the machine.

        Args:
            node: The node's name.
            node_uid: The Node's UID, as for `reboot`.

        Returns:
            The request's id. It may be empty.

        Raises:
            CspError: The call failed. Unless its `refused` is true, the machine may still end.
        """
        request = wire.SendTerminateSignalRequest(node_name=node)
        reply = self._call("SendTerminateSignal", request.SerializeToString(), node_uid)
        return wire.SendTerminateSignalResponse.FromString(reply).request_id

    def is_node_ready(self, node: str, request_id: str) -> bool:
        """Ask whether a machine is back from its reboot.

        Args:
            node: The node's name.
            request_id: What `reboot` returned.

        Returns:
            The provider's own opinion. Some go by the time alone, so also compare the Node's boot
            ID.

        Raises:
            CspError: The call failed.
        """
        request = wire.IsNodeReadyRequest(node_name=node, request_id=request_id)
        reply = self._call("IsNodeReady", request.SerializeToString())
        return wire.IsNodeReadyResponse.FromString(reply).is_ready

    def close(self) -> None:
        """Close the connection."""
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _metadata(self) -> tuple[tuple[str, str], ...]:
        if not self._token_file:
            return ()
        # Read for every call: projected tokens rotate.
        token = to_text(_read(self._token_file, "token_file")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InvalidInput(f"{self._token_file} must hold one token on one line. Replace it.")
        return (("authorization", f"Bearer {token}"),)

    def _method(self, name: str) -> "grpc.UnaryUnaryMultiCallable[bytes, bytes]":
        return self._channel.unary_unary(f"/{SERVICE}/{name}")

    def _call(self, method: str, request: bytes, node_uid: str = "", seconds: float = 0) -> bytes:
        token = self._metadata()
        metadata = (*token, (NODE_UID, node_uid)) if node_uid else token
        try:
            return self._method(method)(
                request, timeout=seconds or self._timeout, metadata=metadata
            )
        except grpc.RpcError as error:
            code = error.code()
            details = error.details() or ""
            for _, secret in token:
                details = details.replace(secret.removeprefix("Bearer "), "<token>")
            refused = code in _REFUSALS or (
                code is grpc.StatusCode.INTERNAL and bool(_REFUSAL_TEXTS.search(details))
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
