"""The files that one alert leaves. Those of an earlier one are never overwritten."""

import itertools
import re
from pathlib import Path

from opskit.errors import InvalidInput


class Folder:
    """A second alert's files end in -2, and so on. Its report's name is claimed at once."""

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser()
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            self._ending = self._claim_an_ending()
        except OSError as error:
            raise InvalidInput(
                f"Cannot write in {path}: {error.strerror}. Give another --out."
            ) from None
        self.report = self._path / f"report{self._ending}.html"
        self._given: set[Path] = set()

    def new_file(self, name: str, suffix: str) -> Path:
        """`name` may be any text."""
        stem = re.sub(r"[^a-zA-Z0-9]+", "-", name)[:120].strip("-") + self._ending
        stems = (stem if number == 1 else f"{stem}.{number}" for number in itertools.count(1))
        paths = (self._path / f"{each}{suffix}" for each in stems)
        path = next(each for each in paths if each not in self._given and not each.exists())
        self._given.add(path)
        return path

    def _claim_an_ending(self) -> str:
        number = 1
        while True:
            ending = "" if number == 1 else f"-{number}"
            try:
                (self._path / f"report{ending}.html").touch(exist_ok=False)
            except FileExistsError:
                number += 1
            else:
                return ending
