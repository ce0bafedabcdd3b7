"""A merge: the previous version plus the log since its cut. It changes no answer."""

from concurrent.futures import ThreadPoolExecutor

from adindex.batch.census import measure
from adindex.batch.draft import Draft
from adindex.batch.engine import open_engine
from adindex.batch.lease import wait_for_leases
from adindex.batch.publishing import describe, publish
from adindex.batch.tail import cut_is_aging
from adindex.batch.workspace import Workspace
from adindex.core.config.settings import Config
from adindex.core.manifest import Manifest
from adindex.core.progress import Progress, unwatched


def merge(config: Config, progress: Progress = unwatched) -> Manifest | None:
    """Publishes the changes that wait in the view. None if there are none."""
    while True:
        with Workspace(config, progress) as work:
            wait_for_leases(work)
            latest = work.latest_once_refilled()
            head = latest.tail.cut
            if not latest.tail.batches and not cut_is_aging(latest.current, head.cursors, head.checkpoint):
                return None
            draft = Draft.of_version(work, open_engine(work), latest.current, with_index=True)
            won = draft.catch_up(latest)
            with ThreadPoolExecutor() as threads:
                measures = threads.submit(measure, config, draft.rows, draft.mapping.timezone)
                draft.update_index(won)
            manifest = describe(work, latest, draft, "merge", latest.current.builds, measures.result())
            if published := publish(work, latest, draft, manifest):
                return published
