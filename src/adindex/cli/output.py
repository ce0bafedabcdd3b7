"""Tables, JSON and progress bars, printed such that advertisers' text cannot drive the terminal."""

import sys
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

import msgspec

from adindex.core.progress import Progress, no_progress


def printable(value: object) -> str:
    """Text with control characters spelled out."""
    text = "" if value is None else str(value)
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character
        for character in text
    )


def spelled(value: object) -> object:
    """An attribute's values, for a table."""
    return ", ".join(map(str, value)) if isinstance(value, list) else value


def print_json(value: object) -> None:
    for line in msgspec.json.format(msgspec.json.encode(value)).decode().split("\n"):
        # JSON escapes the C0 controls but not the C1 ones, which terminals obey too.
        print(line.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)}))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    lines = [list(map(printable, line)) for line in (headers, *rows)]
    (_print_to_fit if sys.stdout.isatty() else _print_whole)(lines, printable(title))


def _print_to_fit(lines: list[list[str]], title: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table, console = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False), Console()
    for header in lines[0]:
        table.add_column(Text(header), overflow="fold")
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    if title:
        console.print(Text(title, style="bold"))
    console.print(table)


def _print_whole(lines: list[list[str]], title: str) -> None:
    """A pipe has no width to fit, so it need not wait for the rest of Rich to load."""
    from rich.cells import cell_len, set_cell_size

    widths = [max(map(cell_len, column)) for column in zip_longest(*lines, fillvalue="")]
    header, *rows = ("   ".join(map(set_cell_size, line, widths)) for line in lines)
    rule = "─" if sys.stdout.encoding.lower().startswith("utf") else "-"
    print(*filter(None, [title]), header, rule * cell_len(header), *rows, sep="\n")


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage, all of which vanish at the end."""
    if not sys.stderr.isatty():
        yield no_progress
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
