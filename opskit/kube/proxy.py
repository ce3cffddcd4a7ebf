"""`NO_PROXY` as Go reads it. Python's own reading knows no CIDR ranges and proxies loopback."""

import contextlib
import ipaddress

from opskit.config import is_loopback


def bypasses(host: str, port: int, no_proxy: str) -> bool:
    host = host.strip("[]").lower()
    entries = filter(None, (entry.strip().lower() for entry in no_proxy.split(",")))
    return is_loopback(host) or any(_covers(entry, host, port) for entry in entries)


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    name = entry.removesuffix(f":{port}").strip("[]").removeprefix("*")
    if name.startswith("."):
        return host.endswith(name)
    return host == name or host.endswith(f".{name}")
