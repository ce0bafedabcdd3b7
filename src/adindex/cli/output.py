"""Printing, such that advertisers' text cannot drive the terminal."""

import sys
import unicodedata
from collections.abc import Iterable, Sequence

import msgspec

_PIPE_WIDTH = 1_000


def printable(value: object) -> str:
    """Text with control characters spelled out."""
    text = "" if value is None else str(value)
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character
        for character in text
    )


def print_json(value: object) -> None:
    for line in msgspec.json.format(msgspec.json.encode(value)).decode().split("\n"):
        # JSON escapes the C0 controls but not the C1 ones, which terminals obey too.
        print(line.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)}))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    if title:
        console.print(Text(printable(title), style="bold"))
    console.print(table)
