"""Brings the current version into memory."""

import logging
import shutil
import tempfile
import weakref
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from adindex.batch.migrate import migrate_version, rewrite_version
from adindex.batch.state.outdated import is_outdated
from adindex.core.deployment import Deployment
from adindex.core.errors import AdindexError, DamagedError, UnavailableError
from adindex.core.priority import pausing_often
from adindex.core.store.manifest import Manifest, StoredFile
from adindex.importer.mapping.event_mapper import Mapper
from adindex.serving.live.journal import Journal, Journals
from adindex.serving.live.live_version import LiveVersion, tables_read_whole
from adindex.serving.live.resumption import Resumption, resumptions
from adindex.serving.search.warmup import warm_up
from adindex.serving.users.enricher import Enricher
from adindex.speed.view.interface import MarkLostError, View
from adindex.speed.view.recovery import ensure_view

log = logging.getLogger(__name__)

if TYPE_CHECKING:  # Only a configuration with [click_model] loads it.
    from adindex.serving.rerank.click_ranking import ClickRanking


class VersionLoader:
    """Keeps what the next version can use again: the files that it has verified, and the mapper."""

    def __init__(
        self,
        deployment: Deployment,
        shard: int | None,
        users: Enricher,
        clicks: "ClickRanking | None",
        journals: Journals,
    ) -> None:
        journals.spare_wait_for_store()
        self._journals = journals
        self._deployment = deployment
        self._store = deployment.store
        self._shard = shard
        self._users = users
        self._clicks = clicks
        self._verified: set[StoredFile] = set()
        self._mapper: Mapper | None = None

    def load_current(self, view: View, *, while_serving: bool) -> LiveVersion:
        with _sparing_lookups(while_serving):
            ensure_view(self._deployment, view)
            manifest = self._store.manifest(self._store.current_version() or 0)
        if self._shard is not None and self._shard >= manifest.mapping.shards:
            raise UnavailableError(
                f"Version {manifest.version} has {manifest.mapping.shards} shard(s), counted from 0, "
                f"and so no shard {self._shard}. Build with more `shards`, or stop this server."
            )
        if not is_outdated(manifest):
            return self._load(manifest, while_serving)
        if self._deployment.read_only:
            return self._load_private_copy(manifest)
        return self._load(self._migrate(manifest.version), while_serving)

    def resume(self, *, asks_store: bool) -> LiveVersion | None:
        """All that this machine has served, from its journals. None unless that is sure to be all."""
        if not self._journals.are_needed:
            return None
        abandoned, current, served = self._journals.abandoned(), None, self._journals.read()
        store_ids = {each.store_id for each in served}
        if served and asks_store:
            with suppress(UnavailableError, DamagedError):
                store_ids.add(self._deployment.id)
                current = self._store.current()
                # The store has been restored from a backup, or emptied.
                if current is None or any(_is_undone(each.manifest, current) for each in served):
                    return None
        if not served or len(store_ids) > 1:
            return None
        for resumption in resumptions(served, current):
            try:
                return self._resume_from(resumption, served[0].store_id, abandoned)
            except (AdindexError, OSError) as error:
                log.warning("Cannot resume with version %d: %s", resumption.manifest.version, error)
        return None

    def _resume_from(self, resumption: Resumption, store_id: str, abandoned: list[Path]) -> LiveVersion:
        manifest = resumption.manifest
        if is_outdated(manifest) or (self._shard or 0) >= manifest.mapping.shards:
            raise UnavailableError("It was written by another release, or lacks this shard.")
        live = self._load_with(Journal(self._journals, store_id, manifest, abandoned), manifest, False)
        with ExitStack() as on_failure:
            on_failure.callback(live.release)
            # Else a process that could not write, and so could not empty them, may have served more since.
            if not live.journal.has_file:
                raise UnavailableError("The journals' folder cannot be written.")
            live.replay(resumption.entries, resumption.watermark)
            on_failure.pop_all()
        return live

    def move_on(self, live: LiveVersion, version: int, view: View) -> bool:
        """Takes a live version to one that only adds to its delta, once it can. False if it never will."""
        with pausing_often():
            manifest = self._store.manifest(version)
        if not live.shares_base_with(manifest):
            return False
        with self._store.pin(manifest):
            with pausing_often():
                self._verify(manifest, while_serving=True)
            try:
                live.move_to(manifest, view)
            except MarkLostError:
                return False
        return True

    def _load_private_copy(self, outdated: Manifest) -> LiveVersion:
        """The earlier release may still be running on the store, and could not read a migrated version."""
        folder = Path(tempfile.mkdtemp(prefix="adindex-"))
        try:
            with self._store.pin(outdated):
                manifest, files = rewrite_version(self._store, outdated, folder)
            self._store.private_paths = {file: path for path, file in files.items()}
            self._verified |= set(files.values())
            live = self._load(manifest, while_serving=False)
        except BaseException:
            shutil.rmtree(folder)
            raise
        finally:
            self._store.private_paths = {}
            self._verified = set()
        weakref.finalize(live, shutil.rmtree, folder, ignore_errors=True)
        return live

    def _load(self, manifest: Manifest, while_serving: bool) -> LiveVersion:
        journals = self._journals
        store_id = self._deployment.id if journals.are_needed else ""
        return self._load_with(
            Journal(journals, store_id, manifest, journals.abandoned()), manifest, while_serving
        )

    def _load_with(self, journal: Journal, manifest: Manifest, while_serving: bool) -> LiveVersion:
        try:
            with self._store.pin(manifest), _sparing_lookups(while_serving):
                self._verify(manifest, while_serving)
                warm_up()
                if self._mapper is None or self._mapper.mapping != manifest.mapping:
                    self._mapper = Mapper(manifest.mapping)
                return LiveVersion(
                    self._deployment, manifest, self._mapper, self._shard, self._users, self._clicks, journal
                )
        except BaseException:
            journal.discard()
            raise

    def _migrate(self, version: int) -> Manifest:
        try:
            return migrate_version(self._store, version)
        except OSError as error:
            raise UnavailableError(
                f"Version {version} was written by another release, and cannot be migrated from here: "
                f"{error}. Run `adindex migrate` where the store can be written."
            ) from None

    def _verify(self, manifest: Manifest, while_serving: bool) -> None:
        files = {*manifest.index_files(self._shard), *manifest.row_files(self._shard)}
        files.update(*(manifest.table_files(table) for table in tables_read_whole(manifest, self._shard)))
        # A cache may have let a verified file go since.
        unverified = [
            file for file in files if not (file in self._verified and self._store.path(file).exists())
        ]
        if while_serving:
            for file in unverified:  # in turn, which leaves the other cores to lookups
                self._store.verify(file)
        else:
            self._store.verify_all(unverified)
        self._verified = files


def _sparing_lookups(while_serving: bool) -> AbstractContextManager[None]:
    return pausing_often() if while_serving else nullcontext()


def _is_undone(served: Manifest, current: Manifest) -> bool:
    if served.version == current.version:
        return served.created_at != current.created_at
    return served.version > current.version
