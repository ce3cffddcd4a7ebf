"""A small real server on loopback, which keeps what it was sent."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl


class Request(NamedTuple):
    path: str
    headers: object
    form: dict
    client: str
    """The name in the client's certificate, if it showed one."""
    body: bytes


class Server(ThreadingHTTPServer):
    """`answer` turns a Request into a status and a JSON body. With no certificate, plain HTTP."""

    def __init__(self, certificate=None, client_ca=None, answer=lambda _: (200, {})):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests = []
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            if client_ca:
                client_ca.configure_trust(context)
                context.verify_mode = ssl.CERT_OPTIONAL
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        shown = isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert()
        client = shown["subjectAltName"][0][1] if shown else ""
        request = Request(self.path, self.headers, dict(parse_qsl(body.decode())), client, body)
        self.server.requests.append(request)
        status, answer = self.server.answer(request)
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
