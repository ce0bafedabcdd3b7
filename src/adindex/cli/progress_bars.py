"""Progress bars, on a terminal only."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from adindex.cli.output import printable
from adindex.core.progress import Progress, unwatched


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage, all of which vanish at the end."""
    if not sys.stderr.isatty():
        yield unwatched
        return
    import rich.progress
    from rich.console import Console

    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    tasks: dict[str, rich.progress.TaskID] = {}
    lock = threading.Lock()
    with rich.progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:

        def show(stage: str, done: int, total: int) -> None:
            with lock:
                if stage not in tasks:
                    tasks[stage] = bars.add_task(printable(stage))
                bars.update(tasks[stage], completed=done, total=total)

        yield show
