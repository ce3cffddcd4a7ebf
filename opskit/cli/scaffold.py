"""The files that opskit hands to a team."""

from collections.abc import Iterable
from pathlib import Path

from opskit.errors import InvalidInput

_PACKAGE = Path(__file__).parent.parent
STARTER = _PACKAGE / "cli" / "starter"


def runbooks() -> list[Path]:
    """A wheel carries them inside the package; a checkout has them beside it."""
    folder = _PACKAGE / "runbooks"
    return sorted((folder if folder.is_dir() else _PACKAGE.parent / "notebooks").glob("*.ipynb"))


def copy_missing(sources: Iterable[Path], folder: Path) -> list[tuple[Path, bool]]:
    """Each file's new path, and whether it was written."""
    copied = []
    for source in sources:
        target = folder / source.name
        content = source.read_bytes()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if missing := not (target.exists() or target.is_symlink()):
                with target.open("xb") as file:
                    file.write(content)
        except OSError as error:
            raise InvalidInput(
                f"Cannot write {target}: {error.strerror}. Use another folder."
            ) from None
        copied.append((target, missing))
    return copied


def write_team_folder(folder: Path) -> list[tuple[Path, bool]]:
    starters = sorted(path for path in STARTER.iterdir() if path.is_file())
    return copy_missing([*runbooks(), *starters], folder)
