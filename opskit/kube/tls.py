"""Whom to trust and which certificate to show, as Go's TLS decides it."""

import base64
import hashlib
import re
import ssl
import tempfile
from pathlib import Path

from opskit.errors import InvalidInput, Unauthenticated
from opskit.model.decoding import Json
from opskit.support.text import to_text

# Go passes over whatever stands between the blocks, where `ssl` refuses all but ASCII.
_CERTIFICATE = re.compile(r"-----BEGIN ((?:\w+ )?CERTIFICATE)-----[\s\w+/=]+-----END \1-----", re.A)


def authority_digest(cluster: Json) -> str:
    """Tells one certificate authority from another. Empty if the kubeconfig names none."""
    pem = b"".join(material(cluster, "certificate-authority").split())
    return hashlib.sha256(pem).hexdigest() if pem else ""


def tls_context(cluster: Json, client_pem: bytes) -> ssl.SSLContext:
    context = trusting(cluster, "certificate-authority")
    if cluster.get("insecure-skip-tls-verify"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if client_pem:
        _show(context, client_pem)
    return context


def trusting(entry: Json, key: str) -> ssl.SSLContext:
    """Trusts the certificates that `entry` has under `key`, or else those of the system."""
    text = to_text(material(entry, key))
    blocks = "\n".join(block[0] for block in _CERTIFICATE.finditer(text))
    try:
        # Text with no certificate in it must fail, and not widen the trust to the system's.
        context = ssl.create_default_context(cadata=f"{blocks}\n" if text else None)
    except ssl.SSLError:
        raise InvalidInput(
            f"The kubeconfig's {key} is not valid PEM. Fetch a new kubeconfig."
        ) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts older cluster CAs; so must we.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # What is trusted need not be a root.
    _set_protocols_once(context)
    return context


def _show(context: ssl.SSLContext, client_pem: bytes) -> None:
    try:
        with tempfile.TemporaryDirectory() as folder:  # ssl reads keys from files only.
            Path(folder, "client.pem").write_bytes(client_pem)
            context.load_cert_chain(Path(folder, "client.pem"), password="")
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            problem = "The client key does not belong to the client certificate"
        elif b"PRIVATE KEY" not in client_pem:
            problem = "The client certificate comes without its key"
        elif b"ENCRYPTED" in client_pem:
            problem = "The client key has a passphrase, which kubectl does not take either"
        else:
            problem = "The client certificate or its key is not valid PEM"
        raise InvalidInput(f"{problem}. Fetch a new kubeconfig, or log in again.") from None


def _set_protocols_once(context: ssl.SSLContext) -> None:
    """Make a context safe to share between threads.

    urllib3 sets the protocols anew for each connection. That frees the list which another thread's
    handshake may be reading: https://github.com/python/cpython/issues/141012
    """
    context.set_alpn_protocols(["http/1.1"])
    context.set_alpn_protocols = lambda _: None  # type: ignore[method-assign, assignment]


def material(entry: Json, key: str) -> bytes:
    """What a kubeconfig holds under `key`-data, or else in the file that `key` names."""
    if data := entry.get(f"{key}-data"):
        try:
            return base64.b64decode(data)
        except ValueError:
            raise InvalidInput(f"The kubeconfig's {key}-data is not base64. Repair it.") from None
    return read_named(entry[key]) if entry.get(key) else b""


def read_named(name: str) -> bytes:
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise Unauthenticated(
            f"Cannot read {name}, which the kubeconfig names: {error.strerror}. Restore the file."
        ) from None
