"""A provider that answers as NVSentinel's does, over a real socket."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc

from opskit.csp import wire_pb2 as wire
from opskit.csp.client import SERVICE


@contextlib.contextmanager
def nvsentinel_provider(token=""):
    """Yields its address, and the (method, node) of each call that passed the token check."""
    asked = []

    def handler(method):
        def handle(request, context):
            given = dict(context.invocation_metadata()).get("authorization", "")
            if token and given != f"Bearer {token}":
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "token rejected")
            asked.append((method, request.node_name))
            why = "not implemented" if request.node_name else "failed to get node: empty name"
            context.abort(grpc.StatusCode.INTERNAL, why)

        return grpc.unary_unary_rpc_method_handler(
            handle, getattr(wire, f"{method}Request").FromString
        )

    methods = ("SendRebootSignal", "SendTerminateSignal", "IsNodeReady")
    handlers = grpc.method_handlers_generic_handler(SERVICE, {m: handler(m) for m in methods})
    server = grpc.server(ThreadPoolExecutor(2), [handlers])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}", asked
    finally:
        server.stop(None)
