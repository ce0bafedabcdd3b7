"""A full build: the snapshots, with the changes since applied to them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import msgspec

from adindex.batch.checks.limits import ChecksFailedError
from adindex.batch.checks.rejects import OF_FAILED_BUILD, check_rejected_changes, write_rejects
from adindex.batch.checks.review import Review, review_build
from adindex.batch.checks.rolled_back import digest_snapshots, refuse_rolled_back
from adindex.batch.engines.base import open_engine
from adindex.batch.migrate import migrate
from adindex.batch.pending_version import PendingVersion
from adindex.batch.publish import describe, publish
from adindex.batch.state.cutoffs import (
    Cutoffs,
    binlog_has_restarted,
    choose_cutoff,
    refuse_future,
    refuse_stale_snapshots,
    with_earlier_as_of,
)
from adindex.batch.state.history import without_damaged
from adindex.batch.state.lease import take_lease
from adindex.batch.state.plain_files import with_modification_time
from adindex.batch.state.retention import remove_damaged_versions
from adindex.batch.state.snapshot_fence import wait_at_fence
from adindex.batch.state.workspace import Latest, Workspace
from adindex.core.deployment import Deployment
from adindex.core.errors import AdindexError, DamagedError
from adindex.core.priority import give_way
from adindex.core.progress import Progress, no_progress
from adindex.core.store.manifest import Cutoff, History, Manifest, SnapshotRecord
from adindex.core.store.row_files import with_own_cache
from adindex.importer.snapshot.pipeline import Imported
from adindex.importer.snapshot.reject_limit import TooManyRejectsError

_BUILDS_REMEMBERED = 100


def build(
    deployment: Deployment,
    *,
    as_of: int | None = None,
    force: bool = False,
    scheduled: bool = False,
    progress: Progress = no_progress,
) -> Manifest:
    """Publishes a full version. Raises RefusedError, with what is served untouched, if it is not safe."""
    refuse_future(as_of, "--as-of", deployment.now())
    with Workspace(deployment, progress) as work:
        work.view.state()  # Better to find the view down now than after a long import.
        migrate(work.store, progress)
        try:
            published = _build(work, as_of, force, scheduled)
        except TooManyRejectsError as error:
            work.store.folder.write(OF_FAILED_BUILD, error.rejects)
            raise
        with suppress(AdindexError, OSError):  # The version is published, whatever becomes of this.
            work.store.folder.delete(OF_FAILED_BUILD)
        return published


def _build(work: Workspace, as_of: int | None, force: bool, scheduled: bool) -> Manifest:
    engine = open_engine(work)
    imported = engine.import_snapshots()
    read_latest = work.latest if force else work.latest_once_refilled
    latest = read_latest(building=True)
    cutoffs = _choose_cutoffs(work, imported, as_of, latest)
    refuse_stale_snapshots(imported.mapping, cutoffs, latest.history, force)
    pending = PendingVersion.of_snapshots(work, engine, imported, cutoffs, latest.manifest)
    plain = [table for table, each in cutoffs.items() if any(cutoff.modified_at for cutoff in each)]
    # The version keeps a plain file's rows, from which a rollback can make its digest.
    unkept = {table: parts for table, parts in imported.rows.items() if table not in plain}
    digests = cache(partial(digest_snapshots, work.deployment, unkept))
    kept = {table: imported.rows[table] for table in plain}
    all_digests = cache(lambda: digests() | digest_snapshots(work.deployment, kept))

    @cache
    def record() -> SnapshotRecord:
        files = {table: list(map(pending.keep_file, parts)) for table, parts in kept.items()}
        return SnapshotRecord(rows=files, digests=digests())

    while True:
        if scheduled:
            refuse_rolled_back(latest.manifest, imported.mapping, all_digests)
        if published := _attempt(work, latest, pending, imported, record, force):
            return published
        take_lease(work)
        latest = read_latest(building=True)


def _attempt(
    work: Workspace,
    latest: Latest,
    pending: PendingVersion,
    imported: Imported[list[Path]],
    record: Callable[[], SnapshotRecord],
    force: bool,
) -> Manifest | None:
    if not force:
        latest = wait_at_fence(work, latest, pending.cutoffs)
    history = without_damaged(work.store, latest.history, pending.needs)
    lost_increments = history != latest.history
    latest = replace(latest, history=history)
    won = pending.drop_ended_rows(latest, pending.catch_up(latest))
    if scores := _scores_of_click_model(work, latest):
        won = pending.replace_scores(scores, won)
    # The indexing is one long chain of steps, and the review can use the moments when it leaves a core free.
    with ThreadPoolExecutor(1, initializer=give_way) as beside_indexing:
        reviewing = beside_indexing.submit(
            review_build, work, latest, pending, imported, with_own_cache(pending.rows)
        )
        beside_indexing.submit(record)
        pending.update_index(won)
    review = reviewing.result()
    pending.snapshots = msgspec.structs.replace(
        pending.snapshots, rows=record().rows, digests=record().digests
    )
    pending.rejects = write_rejects(imported.rejects, review.rejected_changes, work.new_folder())
    check_rejected_changes(
        work.config, review.rejected_changes, review.report, review.measures, pending.rejects
    )
    if review.report.forced and not force:
        work.store.folder.write(OF_FAILED_BUILD, pending.rejects.read_bytes())
        raise _refuse(work, latest, pending, review)
    builds = [*(latest.manifest.builds if latest.manifest else []), latest.version + 1][-_BUILDS_REMEMBERED:]
    manifest = describe(work, latest, pending, "full", builds, review.measures, report=review.report)
    published = publish(work, latest, pending, manifest)
    if published and (review.found_damage or lost_increments):
        work.release_versions()
        remove_damaged_versions(work.store, published)
    return published


def _scores_of_click_model(work: Workspace, latest: Latest) -> Path | None:
    """A build keeps those that are being served, for as long as `write_scores` is set."""
    settings, file = work.config.click_model, latest.manifest and latest.manifest.snapshots.scores
    if settings and settings.write_scores and file:
        with suppress(DamagedError):  # A build is how a damaged store is repaired.
            work.store.verify(file)
            return work.store.path(file)
    return None


def _choose_cutoffs(
    work: Workspace, imported: Imported[list[Path]], as_of: int | None, latest: Latest
) -> Cutoffs:
    cutoffs: Cutoffs = {}
    manifests = work.store.manifests()
    for table, blocks in imported.mapping.tables.items():
        cutoffs[table] = []
        for mapped, snapshot in zip(blocks, imported.snapshots[table], strict=True):
            taken = Cutoff(snapshot.as_of, position=snapshot.position, open_since=snapshot.open_since)
            taken = with_modification_time(work.deployment, mapped.block, taken)
            if as_of is not None:
                taken = msgspec.structs.replace(taken, as_of=as_of, is_undated=False)
            if binlog_has_restarted(taken, manifests):
                taken = Cutoff(taken.as_of)
            taken = with_earlier_as_of(taken, table, mapped.block, latest.manifest)
            cutoffs[table].append(choose_cutoff(work.deployment, table, mapped.block, taken, latest.history))
    return cutoffs


def _refuse(work: Workspace, latest: Latest, pending: PendingVersion, review: Review) -> ChecksFailedError:
    report = msgspec.structs.replace(review.report, forced=False)
    pending.drop_index()
    described = describe(work, latest, pending, "full", [], review.measures, report=report)
    refused = msgspec.structs.replace(described, version=0, history=History())
    work.store.keep_refused(refused, pending.new_files)
    work.store.remove([])  # Frees the files of the build that was refused before it.
    return ChecksFailedError(refused, report)
