"""A bar that appears only for a long load in the foreground, and leaves no output behind."""

import contextlib
import threading
from collections.abc import Iterator

from opskit.kube.paged_list import Progress

_LONG_LOAD = 2000


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    in_foreground = threading.current_thread() is threading.main_thread()
    show: Progress | None = None
    with contextlib.ExitStack() as stack:

        def advance(done: int, total: int | None) -> None:
            nonlocal show
            if in_foreground and (total or done) >= _LONG_LOAD:
                show = show or stack.enter_context(_bar(title))
                show(done, total)

        yield advance


@contextlib.contextmanager
def _bar(title: str) -> Iterator[Progress]:
    # Most loads are over sooner than this import.
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield lambda *_: None
        return
    columns = (*Bar.get_default_columns(), MofNCompleteColumn())
    with Bar(*columns, console=console, transient=True) as bar:
        task = bar.add_task(title)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
