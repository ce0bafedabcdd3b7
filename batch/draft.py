"""A version in the making: rows that changes are laid over, and an index that follows them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa

from adindex.batch.cutoffs import Cutoffs, is_needed
from adindex.batch.history import replay
from adindex.batch.queries import Rows
from adindex.batch.workspace import Latest, Workspace
from adindex.core.config.tables import Mapping
from adindex.core.cutoff import winners
from adindex.core.manifest import Manifest, Reach, StoredFile
from adindex.core.row_files import read_rows, replace_rows
from adindex.core.store import seal
from adindex.importer.mapper import Mapper

Winners = dict[str, pa.Table]


class Draft:
    """Its files are never changed in place, so they may be the store's own."""

    def __init__(self, work: Workspace, mapping: Mapping, cutoffs: Cutoffs, rows: Rows) -> None:
        self.mapping = mapping
        self.cutoffs = cutoffs
        self.rows = dict(rows)
        self.rejects: Path | None = None
        self.new_files: dict[Path, StoredFile] = {}
        self._work = work
        self._mapper = Mapper(mapping)
        self._index: dict[str, Path] = {}
        self._shared: dict[Path, StoredFile] = {}
        self._position: int | None = None
        """The rows hold every change up to this log position. None while they are a bare snapshot."""

    @classmethod
    def of_version(cls, work: Workspace, manifest: Manifest, *, with_index: bool = False) -> Self:
        """Verifies what it takes, or damage would pass into new files under fresh checksums."""
        path = work.store.path
        index = manifest.index if with_index else {}
        work.store.verify_all([*manifest.rows.values(), *index.values()])
        rows = {table: path(file) for table, file in manifest.rows.items()}
        draft = cls(work, manifest.mapping, manifest.cutoffs, rows)
        draft.rejects = path(manifest.rejects) if manifest.rejects else None
        draft._index = {name: path(file) for name, file in index.items()}
        draft._shared = {path(file): file for file in manifest.files().values()}
        draft._position = manifest.cut.mark.position
        return draft

    def needs(self, reach: Reach) -> bool:
        if self._position is None:
            return is_needed(reach, self.mapping, self.cutoffs)
        return reach.log_position > self._position

    def catch_up(self, latest: Latest) -> Winners:
        """Lays over the rows every change that they may lack, and gives the changes that won."""
        self._work.progress("apply changes", 0, 1)
        changes = replay(
            self._work.store, latest.history, latest.tail, self._mapper, self._position or 0, self.needs
        )
        folder = self._work.new_folder()
        with ThreadPoolExecutor() as threads:
            laid = dict(
                zip(changes, threads.map(partial(self._lay, folder), changes, changes.values()), strict=True)
            )
        # Not the tail's end: only positions that a version has published keep their meaning if the view is
        # lost. Laying the tail a second time does no harm.
        self._position = latest.manifest.cut.mark.position if latest.manifest else 0
        self._work.progress("apply changes", 1, 1)
        return {table: won for table, won in laid.items() if len(won)}

    def update_index(self, won: Winners) -> None:
        # Slow to load: audits and diffs do without it, and publishers preload it.
        from adindex.core.index.building import build_index, merge_index

        folder, progress = self._work.new_folder(), self._work.progress
        if not self._index:
            self._index = build_index(self.mapping, self.rows, folder, progress)
        elif won:
            self._index |= merge_index(self.mapping, self._index, won, self.rows, folder, progress)

    def drop_index(self) -> None:
        self._index = {}

    def seal(self) -> tuple[dict[str, StoredFile], dict[str, StoredFile], StoredFile | None]:
        """The rows, the index and the rejects, as a manifest names them. Fills `new_files`."""
        paths = {*self.rows.values(), *self._index.values(), *([self.rejects] if self.rejects else [])}
        sealed = self.new_files | seal(paths - self._shared.keys() - self.new_files.keys())
        self.new_files = {path: file for path, file in sealed.items() if path in paths}
        files = self._shared | self.new_files
        return (
            {table: files[path] for table, path in self.rows.items()},
            {name: files[path] for name, path in self._index.items()},
            files[self.rejects] if self.rejects else None,
        )

    def _lay(self, folder: Path, table: str, changes: pa.Table) -> pa.Table:
        path = self.rows[table]
        won = winners(table, changes, self.cutoffs[table], partial(read_rows, path))
        if len(won):
            self.rows[table] = folder / f"{table}.parquet"
            replace_rows(path, won, self.rows[table])
        return won


def served_rows(work: Workspace, latest: Latest) -> Rows:
    """What is being served: the current version's rows with the log laid over them."""
    draft = Draft.of_version(work, latest.current)
    draft.catch_up(latest)
    return draft.rows
