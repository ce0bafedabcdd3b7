"""A rollback: an older version's data and mapping, plus every change since."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec

from adindex.batch.checks.rolled_back import rolled_back_by
from adindex.batch.checks.statistics import Statistics
from adindex.batch.engines.base import open_engine
from adindex.batch.engines.shard_files import split_file
from adindex.batch.migrate import migrate
from adindex.batch.pending_version import PendingVersion
from adindex.batch.publish import describe, publish
from adindex.batch.state.cutoffs import choose_cutoff, ignored_since, latest_gaps
from adindex.batch.state.job_queue import Job, JobQueue
from adindex.batch.state.lease import take_lease
from adindex.batch.state.snapshot_fence import tables_ahead, would_take_back
from adindex.batch.state.workspace import Latest, Workspace
from adindex.core.deployment import Deployment
from adindex.core.errors import AdindexError, InputError, RefusedError, UnavailableError
from adindex.core.progress import Progress, no_progress
from adindex.core.store.manifest import Cutoff, Manifest
from adindex.core.store.store import Store, no_version
from adindex.importer.snapshot.pipeline import Imported, import_snapshots

_FEED_PATIENCE_SECONDS = 2


def rollback(
    deployment: Deployment, version: int | None = None, progress: Progress = no_progress
) -> Manifest:
    """By default, goes back to the previous full build that was not itself rolled back."""
    with Workspace(deployment, progress) as work:
        migrate(work.store, progress)
        target = work.hold(_choose_target(work.store, version))
        mapping = target.mapping.following((work.store.current() or target).mapping)
        engine = open_engine(work)
        pending = None
        while True:
            latest, ahead = tables_ahead(
                work, work.latest_once_refilled(), target.cutoffs, _FEED_PATIENCE_SECONDS
            )
            latest = _as_seen_from(target, latest)
            if pending is None or ahead or pending.cutoffs != target.cutoffs:
                pending = PendingVersion.of_version(work, engine, target, mapping=mapping)
            won = pending.catch_up(latest)
            _keep_what_the_feeds_lack(work, latest, pending, ahead)
            with ThreadPoolExecutor(1) as beside_indexing:
                undone = beside_indexing.submit(rolled_back_by, work, target, latest.current)
                pending.update_index(won)
            pending.snapshots = msgspec.structs.replace(target.snapshots, rolled_back=undone.result())
            measures = Statistics(pending.rows, pending.mapping.timezone, deployment.now()).measures()
            manifest = describe(
                work, latest, pending, "rollback", target.builds, measures, restored=target.version
            )
            if published := publish(work, latest, pending, manifest):
                return published
            take_lease(work)


def queue_rollback(deployment: Deployment, version: int | None) -> Job:
    """A repeat gets the first request's job while that is unfinished, or its version is still current."""
    jobs, store = JobQueue(deployment), deployment.store
    last = next((job for job in jobs.recent() if job.kind == "rollback"), None)
    if last and not last.is_finished and version in (None, last.target):
        return last
    if last and version is not None and (last.target, last.version) == (version, store.current_version()):
        return last
    return jobs.submit("rollback", target=_choose_target(store, version))


def _choose_target(store: Store, version: int | None) -> int:
    current = store.current()
    if current is None:
        raise no_version()
    if version == current.version:
        raise InputError(f"Version {version} is the current one. Name an older one from `adindex versions`.")
    if version is not None:
        return store.manifest(version).version
    if len(current.builds) < 2 or current.builds[-2] not in store.versions():
        raise InputError(
            "No earlier full build is left to go back to. Name a version from `adindex versions`, "
            "or build from a good snapshot."
        )
    return current.builds[-2]


def _keep_what_the_feeds_lack(
    work: Workspace, latest: Latest, pending: PendingVersion, ahead: list[str]
) -> None:
    """Gives these tables the rows that they would have if the feeds had caught up."""
    as_served = [table for table in ahead if _is_mapped_alike(table, pending, latest.current)]
    if as_served:
        served = PendingVersion.of_version(work, pending.engine, latest.current)
        served.catch_up(latest)
        _take_tables(work, pending, served, as_served)
    if others := [table for table in ahead if table not in as_served]:
        # A file beside MySQL may be the very thing that is being rolled back.
        if not all(cutoff.position for table in others for cutoff in pending.cutoffs[table]):
            raise would_take_back(latest, others)
        try:
            fresh = _read_again(work, latest, pending, others)
        except AdindexError as error:
            raise UnavailableError(
                f"{would_take_back(latest, others)} MySQL was asked too: {error}"
            ) from None
        fresh.catch_up(latest)
        _take_tables(work, pending, fresh, others)


def _is_mapped_alike(table: str, pending: PendingVersion, current: Manifest) -> bool:
    own, other = (
        (mapping.shards, mapping.timezone, mapping.text, [mapped.block for mapped in mapping.tables[table]])
        for mapping in (pending.mapping, current.mapping)
    )
    return own == other and all(cutoff.position for cutoff in current.cutoffs[table])


def _read_again(
    work: Workspace, latest: Latest, pending: PendingVersion, tables: list[str]
) -> PendingVersion:
    """From MySQL, under the mapping that is being restored."""
    mapping, folder = pending.mapping, work.new_folder()
    blocks = {table: [mapped.block for mapped in mapping.tables[table]] for table in tables}
    config = msgspec.structs.replace(
        work.config, tables=blocks, text=mapping.text, timezone=mapping.timezone, shards=mapping.shards
    )
    whole = import_snapshots(config, folder, work.progress, is_published=True)
    cutoffs = {
        table: [
            choose_cutoff(
                work.deployment,
                table,
                block,
                Cutoff(taken.as_of, position=taken.position, open_since=taken.open_since),
                latest.history,
            )
            for block, taken in zip(blocks[table], whole.snapshots[table], strict=True)
        ]
        for table in tables
    }
    rows = {table: split_file(table, path, mapping.shards, folder) for table, path in whole.rows.items()}
    imported = Imported(whole.mapping, rows, whole.rejects, whole.snapshots)
    return PendingVersion.of_snapshots(work, pending.engine, imported, cutoffs, latest.current)


def _take_tables(work: Workspace, pending: PendingVersion, source: PendingVersion, tables: list[str]) -> None:
    folder = work.new_folder()
    for table in tables:
        pending.rows[table] = [
            folder / f"{table}-{number}.parquet" for number in range(len(source.rows[table]))
        ]
        for link, path in zip(pending.rows[table], source.rows[table], strict=True):
            link.hardlink_to(path)
    pending.cutoffs = pending.cutoffs | {table: source.cutoffs[table] for table in tables}
    blocks = pending.mapping.tables | {table: source.mapping.tables[table] for table in tables}
    pending.mapping = msgspec.structs.replace(pending.mapping, tables=blocks)


def _as_seen_from(target: Manifest, latest: Latest) -> Latest:
    history = latest.history
    for reach in history.discarded:
        if reach.log_position > target.cut.mark.position:
            raise RefusedError(
                f"Some changes of {reach.table} since version {target.version} are no longer kept, so going "
                "back to it would undo them. Choose a later version, or build from a good snapshot."
            )
    # The older mapping may read a table whose changes were ignored under a newer one.
    missed = ignored_since(target, history.ignored)
    return replace(
        latest, history=msgspec.structs.replace(history, gaps=latest_gaps([*history.gaps, *missed]))
    )
