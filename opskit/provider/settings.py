"""From the provider's own settings file to a running server."""

from pathlib import Path

from opskit.config import FORMAT, read_toml, relative_to_file
from opskit.errors import InvalidInput
from opskit.kube.api import Api
from opskit.provider.aws import Aws
from opskit.provider.command import Command, Commands
from opskit.provider.server import Backend, Server
from opskit.support.strict import Strict, convert


class _Aws(Strict, frozen=True):
    region: str


class _Settings(Strict, frozen=True):
    version: int = FORMAT
    listen: str = "127.0.0.1:50051"
    cert_file: str = ""
    key_file: str = ""
    token_file: str = ""
    aws: _Aws | None = None
    command: Commands | None = None


def serve(path: Path, api: Api) -> Server:
    settings = convert(read_toml(path), _Settings, path)
    backend: Backend
    if settings.aws and not settings.command:
        backend = Aws(api, settings.aws.region)
    elif settings.command and not settings.aws:
        backend = Command(api, settings.command)
    else:
        raise InvalidInput(f"{path} must have one backend. Give either [aws] or [command].")
    return Server(
        backend,
        settings.listen,
        cert_file=relative_to_file(path, settings.cert_file),
        key_file=relative_to_file(path, settings.key_file),
        token_file=relative_to_file(path, settings.token_file),
    )
