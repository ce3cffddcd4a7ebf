"""Proxies as Go chooses them. Python's `NO_PROXY` knows no CIDR ranges and proxies loopback."""

import contextlib
import ipaddress
import urllib.request
from typing import Any
from urllib.parse import unquote

import urllib3

from opskit.config import is_loopback
from opskit.errors import InvalidInput


def pool_for(server: urllib3.util.Url, proxy: str, **options: Any) -> urllib3.PoolManager:
    """Connections to `server`: through `proxy`, or else as the environment says."""
    proxy = proxy or _from_environment(server)
    if not proxy:
        return urllib3.PoolManager(**options)
    try:
        if proxy.startswith("socks5"):
            from urllib3.contrib.socks import SOCKSProxyManager

            return SOCKSProxyManager(proxy.replace("socks5:", "socks5h:", 1), **options)
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        if url.auth:
            options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=unquote(url.auth))
        return urllib3.ProxyManager(url._replace(auth=None).url, **options)
    except ValueError:  # Its message quotes the URL, which may hold a password.
        raise InvalidInput(
            "The proxy is not an http://, https:// or socks5:// URL. Correct the kubeconfig's "
            "proxy-url, or HTTPS_PROXY."
        ) from None


def _from_environment(server: urllib3.util.Url) -> str:
    proxies = urllib.request.getproxies_environment()
    port = server.port or (443 if server.scheme == "https" else 80)
    if bypasses(server.host or "", port, proxies.get("no", "")):
        return ""
    return proxies.get(server.scheme or "", "")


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
