"""A merge: the previous version plus the log since its cut. It changes no answer."""

from concurrent.futures import ThreadPoolExecutor

from adindex.batch.checks.statistics import Statistics
from adindex.batch.delta import write_delta
from adindex.batch.engines.base import open_engine
from adindex.batch.migrate import migrate
from adindex.batch.pending_version import PendingVersion
from adindex.batch.publish import describe, publish, publish_files
from adindex.batch.state.backlog import cut_is_aging
from adindex.batch.state.ended_rows import EndedRows
from adindex.batch.state.lease import wait_for_leases
from adindex.batch.state.workspace import Latest, Workspace
from adindex.core.deployment import Deployment
from adindex.core.progress import Progress, no_progress
from adindex.core.store.manifest import Manifest


def merge(
    deployment: Deployment, progress: Progress = no_progress, *, compact: bool = False
) -> Manifest | None:
    """Publishes the changes that wait in the view. None if there are none, and no delta to `compact`."""
    while True:
        with Workspace(deployment, progress) as work:
            migrate(work.store, progress)
            wait_for_leases(work)
            latest = work.latest_once_refilled()
            head = latest.backlog.cut
            is_aging = cut_is_aging(latest.current, head.cursors, head.checkpoint, deployment.now())
            if not latest.backlog.batches and not is_aging and not (compact and latest.current.delta):
                return None
            if not compact and (written := write_delta(work, latest)):
                published = publish_files(work, latest, *written, EndedRows())
            else:
                published = _compact(work, latest)
            if published:
                return published


def _compact(work: Workspace, latest: Latest) -> Manifest | None:
    """Writes a new base, with the delta and the backlog in its rows and its index."""
    pending = PendingVersion.of_version(work, open_engine(work), latest.current, with_index=True)
    won = pending.drop_ended_rows(latest, pending.catch_up(latest))
    statistics = Statistics(pending.rows, pending.mapping.timezone, work.deployment.now())
    with ThreadPoolExecutor() as threads:
        measures = threads.submit(statistics.measures)
        pending.update_index(won)
    manifest = describe(work, latest, pending, "merge", latest.current.builds, measures.result())
    return publish(work, latest, pending, manifest)
