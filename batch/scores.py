"""A version in which the click model's scores take the place of the table `scores`."""

from pathlib import Path

from adindex.batch.checks.statistics import Statistics
from adindex.batch.engines.base import open_engine
from adindex.batch.migrate import migrate
from adindex.batch.pending_version import PendingVersion
from adindex.batch.publish import describe, publish
from adindex.batch.state.lease import take_lease
from adindex.batch.state.workspace import Workspace
from adindex.core.deployment import Deployment
from adindex.core.progress import Progress, no_progress
from adindex.core.store.manifest import Manifest


def replace_scores(deployment: Deployment, scores: Path, progress: Progress = no_progress) -> Manifest:
    """`scores` is Parquet with `id` and `quality`. No snapshot is read, and nothing goes through the view."""
    with Workspace(deployment, progress) as work:
        migrate(work.store, progress)
        engine = open_engine(work)
        while True:
            latest = work.latest_once_refilled()
            pending = PendingVersion.of_version(work, engine, latest.current, with_index=True)
            won = pending.drop_ended_rows(latest, pending.catch_up(latest))
            pending.update_index(pending.replace_scores(scores, won))
            measures = Statistics(pending.rows, pending.mapping.timezone, deployment.now()).measures()
            manifest = describe(work, latest, pending, "scores", latest.current.builds, measures)
            if published := publish(work, latest, pending, manifest):
                return published
            take_lease(work)
