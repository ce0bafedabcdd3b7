"""CSV and TSV, as people save them.

DuckDB sniffs the delimiter and nothing else. Left to guess the rest, it takes `#1` for a comment, strips
apostrophes, and skips good rows until the file looks regular.
"""

import csv
import io
import itertools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from adindex.core.config.files import FileSettings
from adindex.core.errors import InputError
from adindex.importer.sources.parts import path_literal
from adindex.importer.sources.usage import Usage
from adindex.importer.sql import identifier, literal

_HEAD_LINES = 200
_MAX_LINE_BYTES = 2_000_000
_BLANKS = " \t\u00a0\u3000"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    """Empty for a column that has no name."""
    lines_above_data: int

    @property
    def hint(self) -> str:
        return (
            f"The file was read with the delimiter {self.delimiter!r} and its header on line "
            f"{self.lines_above_data}. If that is wrong, set `delimiter`, `skip_rows` or `header`."
        )


def convert_delimited(
    text: io.TextIOWrapper, target: Path, usage: Usage, connection: DuckDBPyConnection, *, tabs: bool
) -> Layout:
    """Writes the rows as Parquet of text columns. A line that does not fit the header is an error."""
    settings, copy = usage.block, target.with_suffix(".csv")
    above = sum(1 for _ in itertools.islice(text, settings.skip_rows or 0))
    head = list(itertools.islice(text, _HEAD_LINES))
    if head:
        head[0] = head[0].removeprefix("\ufeff")
    delimiter = settings.delimiter or ("\t" if tabs else _sniff_delimiter(head, copy, settings, connection))
    names, header_end = (settings.header, 0) if settings.header else _read_header(head, delimiter, settings)
    layout = Layout(delimiter, _column_names(names, usage), above + header_end)

    with copy.open("w", encoding="utf-8", newline="\n") as rows:
        rows.writelines(head[header_end:])
        shutil.copyfileobj(text, rows)
    _write_rows(copy, target, layout, settings, connection)
    copy.unlink()
    return layout


def _dialect(settings: FileSettings) -> str:
    return f"quote = {literal(settings.quote)}, escape = {literal(settings.quote)}, comment = ''"


def _sniff_delimiter(
    head: list[str], sample: Path, settings: FileSettings, connection: DuckDBPyConnection
) -> str:
    if not "".join(head).strip():
        return ","
    sample.write_text("".join(head), encoding="utf-8")
    options = f"{_dialect(settings)}, null_padding = true, strict_mode = false, all_varchar = true"
    try:
        found = connection.execute(f"SELECT Delimiter FROM sniff_csv({path_literal(sample)}, {options})")
    except duckdb.InvalidInputException:
        return ","
    return str(found.fetchall()[0][0])


def _read_header(head: list[str], delimiter: str, settings: FileSettings) -> tuple[list[str], int]:
    """The header and the line on which it ends. Titles fill at most half as many cells as the table does."""
    quoting = csv.QUOTE_MINIMAL if settings.quote else csv.QUOTE_NONE
    reader = csv.reader(
        head, delimiter=delimiter, quotechar=settings.quote or None, quoting=quoting, skipinitialspace=True
    )
    rows = []
    try:
        for cells in reader:
            rows.append((cells, reader.line_num, sum(bool(cell.strip()) for cell in cells)))
    except csv.Error:
        pass  # A cell too long for this reader ends the sample. DuckDB judges the rows.
    width = max((filled for _, _, filled in rows), default=0)
    if not width:
        raise InputError("it is empty. Export it again: even a table with no rows needs its header.")
    least = 1 if settings.skip_rows is not None else width // 2 + 1
    return next((cells, line) for cells, line, filled in rows if filled >= least)


def _column_names(header: list[str], usage: Usage) -> list[str]:
    """`Ad Group Id` is ad_group_id, unless the mapping spells it with spaces."""
    if any("\0" in name for name in header):
        raise InputError('its header holds NUL bytes. If it is UTF-16, set encoding = "utf-16-le".')
    names = [name.strip() for name in header]
    names = [name if name and usage.reads(name) else re.sub(r"\s+", "_", name) for name in names]
    seen: set[str] = set()
    for index, name in enumerate(names):
        if name.lower() in seen:
            if name and usage.reads(name):
                raise InputError(f"its header has the column `{name}` twice. Rename one of them.")
            names[index] = ""
        seen.add(name.lower())
    return names


def _write_rows(
    copy: Path, target: Path, layout: Layout, settings: FileSettings, connection: DuckDBPyConnection
) -> None:
    types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(layout.names)))
    cells = {
        identifier(name): f"nullif(trim(c{index}, {literal(_BLANKS)}), '')"
        for index, name in enumerate(layout.names)
        if name
    }
    # While the empty text is not null to DuckDB, it counts an empty cell too many as an error.
    scan = (
        f"read_csv({path_literal(copy)}, auto_detect = false, header = false, columns = {{{types}}}, "
        f"delim = {literal(layout.delimiter)}, {_dialect(settings)}, new_line = '\\n', strict_mode = true, "
        f"nullstr = {literal(settings.null_text)}, allow_quoted_nulls = false, hive_partitioning = false, "
        f"max_line_size = {_MAX_LINE_BYTES}, store_rejects = true)"
    )
    rows = f"SELECT {', '.join(f'{cell} AS {name}' for name, cell in cells.items())} FROM {scan}"
    connection.execute(
        f"COPY (FROM ({rows}) WHERE coalesce({', '.join(cells)}) IS NOT NULL) TO {literal(str(target))}"
    )
    broken = connection.execute(
        "SELECT line, error_type, csv_line FROM reject_errors WHERE trim(csv_line, ?) != '' ORDER BY line LIMIT 1",
        [f"{_BLANKS}\n{layout.delimiter}"],
    ).fetchone()
    connection.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
    if broken:
        raise InputError(_explain_broken_line(layout, *broken))


def _explain_broken_line(layout: Layout, line: int, kind: str, text: str) -> str:
    header = f"the {len(layout.names)} of its header"
    problems = {
        "MISSING COLUMNS": f"has fewer cells than {header}",
        "TOO MANY COLUMNS": f"has more cells than {header}",
        "UNQUOTED VALUE": 'has a quote that does not close its cell (if quotes are text, set quote = "")',
    }
    problem = problems.get(kind, f"cannot be read ({kind.lower()})")
    return f"line {layout.lines_above_data + line} {problem}: {text.strip()[:100]!r}. Mend that line. {layout.hint}"
