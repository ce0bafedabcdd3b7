"""Computes a block's expressions for many rows in one DuckDB query."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.model.rows import FEW_ROWS
from adindex.importer.database import Connection, identifier
from adindex.importer.mapping.expressions.coercion import prepare_for
from adindex.importer.mapping.plan import Formula, Plan
from adindex.importer.mapping.values.column import NO_TEXT, SHOWN_CHARACTERS, Column, first_fault
from adindex.importer.mapping.values.source_types import as_text

_MACHINE_FAULTS = (duckdb.OutOfMemoryException, duckdb.FatalException, duckdb.InterruptException)
_BOXED = pa.struct([("v", pa.string())])
_MOST_REMEMBERED_BYTES = 4 << 20
_ENTRY_BYTES = 200

Inputs = dict[str, pa.Array]
Boxed = dict[str, str | None] | None
"""A result, or None for an error."""


class Evaluator:
    def __init__(
        self, plan: Plan, formulas: list[Formula], connection: Connection | None, for_events: bool
    ) -> None:
        self._plan = plan
        self._connection = connection
        self._formulas = list(dict.fromkeys(formulas))
        compiled = [formula.compiled for formula in self._formulas if formula.compiled]
        self._inputs = list(dict.fromkeys(given for each in compiled for given in each.inputs))
        # Inside a struct, a null result differs from the null that TRY gives for an error.
        boxed = [f"TRY({{'v': {as_text(f'({each.sql})', each.result)}}})" for each in compiled]
        self._selected = [duckdb.SQLExpression(sql).alias(f"c{number}") for number, sql in enumerate(boxed)]
        self._prepared = _PreparedQuery(connection, boxed) if connection and for_events else None
        self._remembered = _RememberedResults([[given.name for given in each.inputs] for each in compiled])

    def compute(self, sources: dict[str, Column], size: int) -> dict[Formula, Column]:
        """Each formula's values as text. A fault names the source column and its value."""
        prepared = {given: prepare_for(given.use, sources[given.column].values) for given in self._inputs}
        inputs = {given.name: column.values for given, column in prepared.items()}
        if self._prepared:
            computed = iter(self._remembered.find(inputs, size, self._query_for_events))
        else:
            computed = (_unboxed(each.combine_chunks()) for each in self._query(inputs, size))
        results = {}
        for formula in self._formulas:
            faults = [sources[key].faults for key in formula.reads]
            if formula.compiled is None:
                results[formula] = Column(sources[formula.reads[0]].values, faults[0])
                continue
            values, failed = next(computed)
            if failed is not None:
                causes = [
                    prepared[given].labelled(f"{self._plan.sources[given.column].name} ").faults
                    for given in formula.compiled.inputs
                ]
                cause = first_fault([*causes, self._describe_failure(formula, sources, size)])
                faults.append(pc.if_else(failed, cause, NO_TEXT))
            fault = first_fault(faults)
            results[formula] = Column(
                values if fault is None else pc.if_else(fault.is_null(), values, NO_TEXT), fault
            )
        return results

    def _query_for_events(self, inputs: dict[str, list[str | None]], size: int) -> list[list[Boxed]]:
        if self._prepared and size < FEW_ROWS:
            with suppress(duckdb.Error):  # The query below finds the rows at fault.
                return self._prepared.run(inputs or {"nothing": [None] * size})
        arrays = {name: pa.array(values, pa.string()) for name, values in inputs.items()}
        return [each.to_pylist() for each in self._query(arrays, size)]

    def _query(self, inputs: Inputs, size: int) -> list[pa.ChunkedArray]:
        if self._connection is None:
            return []
        rows = pa.table(inputs or {"nothing": pa.nulls(size, pa.string())})
        with self._connection.cursor() as cursor:
            try:
                return list(cursor.from_arrow(rows).project(*self._selected).to_arrow_table().columns)
            except duckdb.Error:
                return [pa.chunked_array(_bisect(cursor, rows, each), _BOXED) for each in self._selected]

    def _describe_failure(self, formula: Formula, sources: dict[str, Column], size: int) -> pa.Array:
        reasons = " or ".join(formula.compiled.reasons if formula.compiled else ())
        what = f"{reasons}," if reasons else f"cannot compute `{' '.join(formula.text.split())}`"
        parts = [pa.repeat(what if formula.reads else what.removesuffix(","), size)]
        for number, key in enumerate(formula.reads):
            value = pc.utf8_slice_codeunits(sources[key].values, 0, SHOWN_CHARACTERS)
            quoted = pc.binary_join_element_wise('"', value, '"', "").fill_null("null")
            parts += [f"{' and' if number else ' from'} {self._plan.sources[key].name} ", quoted]
        return pc.binary_join_element_wise(*parts, "")


def _unboxed(boxed: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """The values, and which rows failed if any did."""
    return boxed.flatten()[0], boxed.is_null() if boxed.null_count else None


class _RememberedResults:
    """An expression depends on nothing but its inputs, and in events the same few statuses and bids recur."""

    def __init__(self, names: list[list[str]]) -> None:
        """Takes the names of each expression's inputs."""
        self._names = names
        self._known: list[dict[Any, Any]] = [{} for _ in names]
        self._bytes = 0

    def find(
        self, inputs: Inputs, size: int, query: Callable[[dict[str, list[Any]], int], list[list[Boxed]]]
    ) -> list[tuple[pa.Array, pa.Array | None]]:
        """As `_unboxed` has them. It queries one row for each set of inputs that is new."""
        if self._bytes > _MOST_REMEMBERED_BYTES:
            self._known, self._bytes = [{} for _ in self._names], 0
        remembered = self._known  # Another thread may start afresh meanwhile.
        texts = {name: values.to_pylist() for name, values in inputs.items()}
        keys = [_keys([texts[name] for name in names], size) for names in self._names]
        new: set[int] = set()
        for own, known in zip(keys, remembered, strict=True):
            if not all(map(known.__contains__, own)):
                new.update({key: row for row, key in enumerate(own) if key not in known}.values())
        if rows := list(new):
            asked = {name: [values[row] for row in rows] for name, values in texts.items()}
            for own, known, results in zip(keys, remembered, query(asked, len(rows)), strict=True):
                for row, boxed in zip(rows, results, strict=True):
                    known[own[row]] = boxed["v"] if boxed else False
                    self._bytes += _ENTRY_BYTES + len(known[own[row]] or "")
            self._bytes += sum(len(text or "") for values in asked.values() for text in values)
        return [
            _as_arrays(list(map(known.__getitem__, own))) for own, known in zip(keys, remembered, strict=True)
        ]


def _keys(columns: list[list[str | None]], size: int) -> list[Any]:
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True)) or [()] * size


def _as_arrays(results: list[Any]) -> tuple[pa.Array, pa.Array | None]:
    """False stands for an error."""
    if bool not in map(type, results):
        return pa.array(results, pa.string()), None
    failed = pa.array([each is False for each in results])
    return pa.array([None if each is False else each for each in results], pa.string()), failed


class _PreparedQuery:
    """Planning takes most of the time that a few rows cost, and a query of Arrow is planned each time."""

    def __init__(self, connection: Connection, selected: list[str]) -> None:
        self._connection = connection
        self._selected = selected
        self._cursor: Connection | None = None
        self._lock = threading.Lock()

    def run(self, inputs: dict[str, list[str | None]]) -> list[list[Boxed]]:
        # EXECUTE takes only literals. In hexadecimal, no value can be read as SQL.
        literals = (msgspec.json.encode(column).hex() for column in inputs.values())
        with self._lock:
            self._cursor = self._cursor or self._prepare(list(inputs))
            found = self._cursor.execute(f"EXECUTE few({', '.join(map(repr, literals))})").fetchall()
        return [[row[at] for row in found] for at in range(len(self._selected))]

    def _prepare(self, names: list[str]) -> Connection:
        inputs = (
            f"""unnest(from_json(decode(unhex(${place}::VARCHAR)), '["VARCHAR"]')) AS {identifier(name)}"""
            for place, name in enumerate(names, 1)
        )
        cursor = self._connection.cursor()
        cursor.execute(f"PREPARE few AS SELECT {', '.join(self._selected)} FROM (SELECT {', '.join(inputs)})")
        return cursor


def _bisect(cursor: Connection, rows: pa.Table, selected: duckdb.Expression) -> list[pa.Array]:
    """Closes in on the rows with an error that TRY lets through, such as an unknown time zone."""
    try:
        return list(cursor.from_arrow(rows).project(selected).to_arrow_table()[0].cast(_BOXED).chunks)
    except _MACHINE_FAULTS:
        raise
    except duckdb.Error:
        if len(rows) == 1:
            return [pa.nulls(1, _BOXED)]
    half = len(rows) // 2
    return _bisect(cursor, rows[:half], selected) + _bisect(cursor, rows[half:], selected)
