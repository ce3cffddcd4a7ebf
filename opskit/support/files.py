"""Writing a file whole or not at all."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from opskit.errors import InvalidInput


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """What is written takes the place of `path` only if the block ends well."""
    draft = path.parent / f".{path.name}.{secrets.token_hex(4)}"
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InvalidInput(
            f"Cannot write {path}: {error.strerror}. Choose another place."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def drafted_name(path: Path) -> str:
    """The name of the file that `replacing` was writing there, or nothing."""
    draft = re.fullmatch(r"\.(.+)\.[0-9a-f]{8}", path.name)
    return draft[1] if draft else ""
