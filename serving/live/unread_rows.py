"""A version's rows, with each table's delta read only once something asks for a row of it."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

from adindex.core.store.manifest import Manifest
from adindex.core.store.store import Store
from adindex.core.store.table_rows import TableRows, table_of


class UnreadRows(Mapping[str, TableRows]):
    """Lookups need no rows, and nor do most changes. The version must stay pinned."""

    def __init__(self, store: Store, manifest: Manifest, shard: int | None) -> None:
        self._tables = manifest.base_rows
        self._read = cache(partial(table_of, store, manifest, shard=shard))

    def __getitem__(self, table: str) -> TableRows:
        if table not in self._tables:
            raise KeyError(table)
        return self._read(table)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)
