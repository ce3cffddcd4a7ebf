"""A webhook on loopback, which keeps what it was posted."""

import contextlib
import json
import secrets
from types import SimpleNamespace

from tests.support.https import Server


@contextlib.contextmanager
def webhook(folder, answer=lambda _: (200, {}), certificate=None, **settings):
    posts, secret = [], secrets.token_hex(12)

    def keep(request):
        status, body = answer(request)
        if status == 200 and request.path == f"/services/{secret}":
            posts.append(json.loads(request.body))
        return status, body

    with Server(certificate, answer=keep) as server:
        path = folder / f"{secrets.token_hex(4)}.url"
        path.write_text(f"{server.url}/services/{secret}\n")
        settings = {"url_file": str(path), **settings}
        yield SimpleNamespace(
            posts=posts, secret=secret, settings=settings, server=server, path=path
        )
