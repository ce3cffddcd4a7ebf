"""Any machine that a command can power-cycle: ipmitool, gcloud, az. No shell is involved."""

import logging
import re
import subprocess

import grpc

from opskit.errors import InvalidInput
from opskit.kube.api import Api
from opskit.model.node import Node
from opskit.provider.machines import Machines
from opskit.provider.server import Failure
from opskit.support.strict import Strict

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_KNOWN = re.compile(r"node|provider_id|instance|(label|annotation):\S+")
# A node's own kubelet can write its annotations, so a value must not pass for an option.
_HARMLESS = re.compile(r"\w[\w.:/-]*", re.ASCII)


class Commands(Strict, frozen=True):
    reboot: tuple[str, ...] = ()
    terminate: tuple[str, ...] = ()
    timeout: float = 240


class Command(Machines):
    def __init__(self, api: Api, commands: Commands) -> None:
        super().__init__(api)
        if not (commands.reboot or commands.terminate):
            raise InvalidInput("Set `reboot` or `terminate` under [command], as a list of words.")
        for name in _PLACEHOLDER.findall(" ".join(commands.reboot + commands.terminate)):
            if not _KNOWN.fullmatch(name):
                raise InvalidInput(
                    f"There is no placeholder {{{name}}}. Use {{node}}, {{provider_id}}, "
                    "{instance}, {label:KEY} or {annotation:KEY}."
                )
        self._commands = commands

    def check(self, verb: str, node: Node) -> None:
        self._words(verb, node)

    def _words(self, verb: str, node: Node) -> list[str]:
        if not (template := getattr(self._commands, verb)):
            raise Failure(grpc.StatusCode.UNIMPLEMENTED, f"no {verb} command is configured")
        return [_PLACEHOLDER.sub(lambda m: _value(node, m[1]), word) for word in template]

    def send(self, verb: str, node: Node) -> None:
        words = self._words(verb, node)
        try:
            done = subprocess.run(
                words, stdin=subprocess.DEVNULL, capture_output=True, timeout=self._commands.timeout
            )
        except OSError as error:
            message = f"cannot run {words[0]}: {error.strerror}"
            raise Failure(grpc.StatusCode.FAILED_PRECONDITION, message) from None
        except subprocess.TimeoutExpired:
            raise Failure(grpc.StatusCode.UNKNOWN, f"{words[0]} timed out") from None
        if done.returncode:
            # The output may repeat a BMC password, so it stays on the server.
            logging.getLogger("opskit.provider").error("%s: %r", words[0], done.stderr[-2000:])
            message = f"{words[0]} exited with {done.returncode}; see the provider's log"
            raise Failure(grpc.StatusCode.UNKNOWN, message)


def _value(node: Node, name: str) -> str:
    values = {
        "node": node.name,
        "provider_id": node.provider_id,
        "instance": node.provider_id.rpartition("/")[2],
        **{f"label:{key}": value for key, value in node.labels.items()},
        **{f"annotation:{key}": value for key, value in node.annotations.items()},
    }
    if not _HARMLESS.fullmatch(values.get(name, "")):
        message = f"{{{name}}} of {node.name} is missing or unfit for a command line"
        raise Failure(grpc.StatusCode.FAILED_PRECONDITION, message)
    return values[name]
