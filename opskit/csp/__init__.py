"""A client of the cloud provider (CSP) service that NVSentinel defines."""

from opskit.csp.client import CspClient, CspError

__all__ = ["CspClient", "CspError"]
