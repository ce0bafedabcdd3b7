"""The rows that have changed since a version, and the way to any row's present state."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from adindex.core.model.rows import row_schema
from adindex.core.store.table_rows import TableRows, find_over, flatten

_MAX_LAYERS = 256


class ChangedRows:
    """Immutable, so that a slow reader keeps one state while the follower moves on."""

    def __init__(
        self, stored: Mapping[str, TableRows], layers: dict[str, tuple[pa.Table, ...]] | None = None
    ) -> None:
        self._stored = stored
        self._layers = layers or {}

    @property
    def count(self) -> int:
        return sum(len(layer) for layers in self._layers.values() for layer in layers)

    def with_rows(self, rows: dict[str, pa.Table]) -> "ChangedRows":
        layers = dict(self._layers)
        for table, changed in rows.items():
            stack = (*layers.get(table, ()), changed)
            layers[table] = stack if len(stack) < _MAX_LAYERS else (flatten(stack),)
        return ChangedRows(self._stored, layers)

    def changed(self, table: str) -> pa.Table:
        return flatten(self._layers.get(table) or (row_schema(table).empty_table(),))

    def find(self, table: str, values: Sequence[str], column: str = "id") -> tuple[pa.Table, pa.Table]:
        """The present rows with one of these values in a column: the version's, and the view's."""
        changed = self.changed(table)
        found = self._stored[table].find(values, column) if table in self._stored else changed[:0]
        return find_over(found, changed, values, column)

    def present(self, table: str, ids: Sequence[str]) -> pa.Table:
        return pa.concat_tables(self.find(table, ids))
