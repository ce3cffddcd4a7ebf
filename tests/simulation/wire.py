"""What lies between one process and the API server or the provider, with its faults."""

import dataclasses
import email.utils
import io
from urllib.parse import parse_qsl

import grpc
import msgspec

from opskit.csp import CspError
from opskit.kube.kubeconfig import Target
from opskit.kube.transport import Transport
from opskit.provider.server import Failure
from tests.simulation.memory_api import Request, answer
from tests.simulation.scheduler import EPOCH

_TARGET = Target("simulated", "", {"server": "http://127.0.0.1:1"}, {})


@dataclasses.dataclass
class Faults:
    lost_requests: float = 0
    lost_replies: float = 0
    refusals: float = 0
    """These three are chances, for each call."""
    slowest: float = 0.05
    outages: tuple[tuple[float, float], ...] = ()
    at_write: dict = dataclasses.field(default_factory=dict)
    """By (number, "before" or "after"), a function that is given the process."""
    at_first: dict = dataclasses.field(default_factory=dict)
    """The same for the first write of a sort, by (method, plural, "before" or "after")."""


class _Response(io.BytesIO):
    def __init__(self, status, body, now):
        super().__init__(body)
        self.status = status
        self.headers = {"Date": email.utils.formatdate(EPOCH + now, usegmt=True)}

    def read1(self, size=-1, decode_content=True):
        return super().read1(size)

    read = read1

    def release_conn(self):
        pass


class Line:
    """Stands in for urllib3's pool, below the real `Transport`. This one never fails or waits."""

    def __init__(self, server, process):
        self.server, self.process = server, process

    def transport(self):
        return Transport(_TARGET, 30, self.process, self)

    def urlopen(self, method, url, body, headers, **_):
        path, _, query = url.removeprefix(_TARGET.server).partition("?")
        strategic = "strategic" in headers.get("Content-Type", "")
        params = dict(parse_qsl(query)) | {"strategic": strategic}
        request = Request.parse(method, path, params, body and msgspec.json.decode(body))
        status, reply = self.send(request)
        self.process.requests += 1
        self.process.bytes += len(url) + len(body or b"") + len(reply)
        return _Response(status, reply, self.process.scheduler.now)

    def send(self, request):
        return answer(self.server, request, self.process.name)


class Wire(Line):
    def __init__(self, world, process, faults):
        super().__init__(world.server, process)
        self.world, self.faults = world, faults
        self._writes = 0

    def send(self, request):
        if request.is_review:  # These come from real threads.
            return super().send(request)
        if request.is_write:
            self.world.referee.write_begins(self.process, request)
        if self._happens(self.faults.refusals):
            self.process.sleep(0.01)
            return 503, b'{"message": "etcd is busy"}'
        return self.travel(lambda: Line.send(self, request), request.is_write, request[:2])

    def travel(self, arrive, is_write, sort=()):
        """Raises `ConnectionError` for a call that was lost, on the way there or back."""
        self._writes += is_write
        number, faults = self._writes * is_write, self.faults

        def delay(when):
            first = is_write and faults.at_first.pop((*sort, when), None)
            if fault := first or faults.at_write.get((number, when)):
                fault(self.process)
            self.process.sleep(self.world.random.uniform(0.001, faults.slowest))

        delay("before")
        is_to_the_api = bool(sort)
        if is_to_the_api and any(a <= self.process.scheduler.now < b for a, b in faults.outages):
            self.world.referee.saw("outage")
            raise ConnectionError("the server is down")
        if self._happens(faults.lost_requests):
            raise ConnectionError("it never arrived")
        with self.world.referee.acting(self.process):
            reply = arrive()
        if is_write:
            delay("after")
        if self._happens(faults.lost_replies):
            self.world.referee.saw("lost reply")
            raise ConnectionError("the reply was lost")
        return reply

    def _happens(self, chance):
        return chance and self.world.random.random() < chance


class Provider:
    """Stands in for `CspClient`."""

    def __init__(self, wire):
        self._wire, self._cloud = wire, wire.world.cloud

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def preflight(self, verb, node, uid):
        self._call(lambda: self._cloud.preflight(verb, node, uid))
        return False

    def is_node_ready(self, node, request_id):
        return self._call(lambda: self._cloud.is_ready(node, request_id))

    def reboot(self, node, action, node_uid):
        return self._signal(node, lambda: self._cloud.reboot(node, node_uid))

    def terminate(self, node, node_uid):
        return self._signal(node, lambda: self._cloud.terminate(node, node_uid))

    def _signal(self, node, send):
        self._wire.world.referee.signal_begins(self._wire.process, node)
        return self._call(send, is_write=True)

    def _call(self, arrive, is_write=False):
        try:
            return self._wire.travel(arrive, is_write)
        except ConnectionError as error:
            raise CspError(f"No answer: {error}.", grpc.StatusCode.UNAVAILABLE, False) from None
        except Failure as error:
            raise CspError(str(error), grpc.StatusCode.FAILED_PRECONDITION, True) from None
