"""Whom to trust and which certificate to show."""

import base64
import hashlib
import ssl
import tempfile
from pathlib import Path

from opskit.errors import InvalidInput, Unauthenticated
from opskit.model.decoding import Json


def authority_digest(cluster: Json) -> str:
    """Tells one certificate authority from another. Empty if the kubeconfig names none."""
    pem = b"".join(material(cluster, "certificate-authority").split())
    return hashlib.sha256(pem).hexdigest() if pem else ""


def tls_context(cluster: Json, client_pem: bytes) -> ssl.SSLContext:
    try:
        authority = material(cluster, "certificate-authority").decode()
        context = ssl.create_default_context(cadata=authority or None)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts older cluster CAs; so must we.
        if cluster.get("insecure-skip-tls-verify"):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if client_pem:
            with tempfile.TemporaryDirectory() as folder:  # ssl reads keys from files only.
                Path(folder, "client.pem").write_bytes(client_pem)
                context.load_cert_chain(Path(folder, "client.pem"), password="")
    except (ssl.SSLError, UnicodeError):
        raise InvalidInput(
            "A certificate or key in the kubeconfig is not valid PEM. Fetch a new kubeconfig."
        ) from None
    _set_protocols_once(context)
    return context


def _set_protocols_once(context: ssl.SSLContext) -> None:
    """Make a context safe to share between threads.

    urllib3 sets the protocols anew for each connection. That frees the list which another thread's
    handshake may be reading: https://github.com/python/cpython/issues/141012
    """
    context.set_alpn_protocols(["http/1.1"])
    context.set_alpn_protocols = lambda _: None  # type: ignore[method-assign, assignment]


def material(entry: Json, key: str) -> bytes:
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
