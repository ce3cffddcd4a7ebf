"""What a handover and an RMA packet have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from opskit.investigation.report import Chapter, Report
from opskit.support.frames import texts


class Document(ABC):
    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write it as one page that needs no kernel.

        Args:
            path: The file. It is Markdown if the name ends in .md, and HTML if in .html.

        Returns:
            The file's path.

        Raises:
            InvalidInput: The name has neither ending, or the file cannot be written.
        """
        return self._page().write(Path(path))

    @abstractmethod
    def _page(self) -> Report: ...

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html(whole_page=False)


def chapter(heading: str, table: pd.DataFrame, headings: Mapping[str, str], empty: str) -> Chapter:
    """`headings` gives the columns to show, and `empty` what to say in place of no rows."""
    rows = [{headings[name]: row[name] for name in headings} for row in texts(table)]
    return Chapter(heading, [] if rows else [empty], rows=rows)
