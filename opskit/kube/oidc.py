"""The `oidc` auth-provider, as kubectl runs it.

The stock client will not do: with no `idp-certificate-authority` it does not verify the issuer,
and it waits without a deadline.
"""

import base64
import contextlib
import math
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import msgspec
import urllib3
import yaml

from opskit.errors import InvalidInput, Unauthenticated, Unreachable
from opskit.kube.kubeconfig import Target, entries, read_document
from opskit.kube.proxy import pool_for
from opskit.kube.tls import trusting
from opskit.model.decoding import Json
from opskit.support.files import replacing
from opskit.support.text import utcnow

_EARLY = timedelta(seconds=10)  # So that a token does not expire on its way.
_SAME_LOGIN = ("idp-issuer-url", "client-id")
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_NEVER = datetime.max.replace(tzinfo=UTC)


class _Claims(msgspec.Struct):
    exp: float = math.inf


class Oidc:
    def __init__(self, target: Target, timeout: float) -> None:
        self._target = target
        self._timeout = timeout
        self._settings: Json = dict(target.user["auth-provider"].get("config", {}))

    def token(self) -> tuple[str, datetime]:
        """An ID token, and when to ask for the next one."""
        with contextlib.suppress(InvalidInput):  # The connection outlives its kubeconfig.
            # kubectl may have spent the refresh token that was held, and saved the next.
            saved = self._saved()[1]
            self._settings = max(saved or self._settings, self._settings, key=_good_until)
        if _good_until(self._settings) <= utcnow():
            self._refresh()
        return str(self._settings["id-token"]), _good_until(self._settings)

    def _saved(self) -> tuple[Json, Json]:
        """The kubeconfig as it is now, and within it this login's settings, if it has them."""
        if not (place := self._target.user_place):
            return {}, {}
        document = read_document(place.path)
        for user in entries(document, "user", place.path).get(place.name, []):
            match user:
                case {"auth-provider": {"config": dict(saved)}}:
                    if all(saved.get(key) == self._settings.get(key) for key in _SAME_LOGIN):
                        return document, saved
        return document, {}

    def _refresh(self) -> None:
        needed = ("refresh-token", *_SAME_LOGIN)
        if missing := [key for key in needed if not self._settings.get(key)]:
            raise self._failure(f"has no valid id-token, and no {missing[0]} to get one with")
        issuer = str(self._settings["idp-issuer-url"]).rstrip("/")
        found = self._ask(f"{issuer}/.well-known/openid-configuration")
        if not found.get("token_endpoint"):
            raise self._failure("names an issuer that publishes no token endpoint")
        answer = self._exchange(str(found["token_endpoint"]))
        spent = self._settings["refresh-token"]
        tokens = {"refresh-token": answer.get("refresh_token") or spent}
        if answer.get("id_token"):
            tokens["id-token"] = answer["id_token"]
        self._settings = self._settings | tokens
        if tokens["refresh-token"] != spent:
            self._save(tokens)
        if "id-token" not in tokens:
            raise self._failure("got no new id-token from its issuer for its refresh-token")

    def _exchange(self, endpoint: str) -> Json:
        """Issuers differ on where they take the client's name and secret, so both are tried."""
        grant = {"grant_type": "refresh_token", "refresh_token": self._settings["refresh-token"]}
        client = str(self._settings["client-id"])
        secret = str(self._settings.get("client-secret") or "")
        basic = urllib3.make_headers(basic_auth=f"{quote_plus(client)}:{quote_plus(secret)}")
        in_form = grant | {"client_id": client} | ({"client_secret": secret} if secret else {})
        return self._ask(endpoint, grant, basic) or self._ask(endpoint, in_form)

    def _ask(self, url: str, form: Json | None = None, headers: Json | None = None) -> Json:
        """The issuer's answer, or nothing if it refuses."""
        if not url.lower().startswith("https://"):
            raise self._failure("names an issuer that is not https://, where no secret is sent")
        trust = trusting(self._settings, "idp-certificate-authority")
        options: dict[str, Any] = {"timeout": self._timeout, "retries": False}
        if form:
            options |= {"fields": form, "encode_multipart": False, "headers": headers}
        try:
            with pool_for(urllib3.util.parse_url(url), "", ssl_context=trust) as pool:
                reply = pool.request("POST" if form else "GET", url, **options)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unreachable(
                f"No answer from the OIDC issuer at {url} ({error}). Check the network, and the "
                "kubeconfig's idp-certificate-authority."
            ) from None
        if reply.status >= 500:
            raise Unreachable(f"The OIDC issuer at {url} gave HTTP {reply.status}. Try again.")
        with contextlib.suppress(msgspec.DecodeError):
            if reply.status == 200:
                return msgspec.json.decode(reply.data, type=Json)
        return {}

    def _save(self, tokens: Json) -> None:
        """A refresh token may work only once. Without the next, kubectl would be logged out."""
        if not (place := self._target.user_place):
            return
        try:
            with _locked(place.path):
                document, saved = self._saved()
                if saved:
                    saved.update(tokens)
                    _rewrite(place.path.resolve(), document)
        except (InvalidInput, OSError) as error:
            warnings.warn(
                f"The new refresh-token was not saved in {place.path} ({error}). "
                "kubectl may ask you to log in again.",
                stacklevel=2,
            )

    def _failure(self, problem: str) -> Unauthenticated:
        return Unauthenticated(
            f"The oidc auth-provider of context {self._target.context!r} {problem}. "
            "Log in to the issuer again, and put its tokens in the kubeconfig."
        )


def _good_until(settings: Json) -> datetime:
    try:
        _, payload, _ = str(settings.get("id-token")).split(".")
        claims = msgspec.json.decode(base64.urlsafe_b64decode(f"{payload}=="), type=_Claims)
    except (ValueError, msgspec.DecodeError):
        return _LONG_AGO
    if claims.exp >= (_NEVER - _EARLY).timestamp():
        return _NEVER
    return datetime.fromtimestamp(max(claims.exp, 0), UTC) - _EARLY


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """With the lock that kubectl takes to write a kubeconfig."""
    lock = path.with_name(f"{path.name}.lock")
    lock.touch(exist_ok=False)
    try:
        yield
    finally:
        lock.unlink()


def _rewrite(path: Path, document: Json) -> None:
    with replacing(path) as file:
        Path(file.name).chmod(path.stat().st_mode)  # Before any secret is in it.
        yaml.safe_dump(document, file, encoding="utf-8", sort_keys=False)
