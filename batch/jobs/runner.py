"""Runs one job in a process of its own, whose memory goes back to the system and whose crash harms no other.

The scheduler names the job as the argument, and writes its configuration to standard input.
"""

import logging
import sys
import threading
import time
from contextlib import suppress

import msgspec

from adindex.batch.jobs.kinds import JOB_KINDS
from adindex.batch.state.job_queue import Job, JobQueue
from adindex.core.config.settings import Config
from adindex.core.deployment import Deployment
from adindex.core.errors import AdindexError, RefusedError, UnavailableError
from adindex.core.liveness import give_signs_of_life
from adindex.core.logs import set_up_logs, without_secrets
from adindex.core.priority import lower_priority

log = logging.getLogger("adindex.batch.jobs.runner")

_SECONDS_BETWEEN_REPORTS = 0.25


class _Reporter:
    """Writes a job's progress into its record."""

    def __init__(self, jobs: JobQueue, job: Job) -> None:
        self.job = job
        self._jobs = jobs
        self._reported = 0.0
        self._lock = threading.Lock()

    def __call__(self, stage: str, done: int, total: int) -> None:
        # A full disk or an outage is for the work itself to report.
        with self._lock, suppress(OSError, UnavailableError):
            if stage != self.job.stage or time.monotonic() - self._reported > _SECONDS_BETWEEN_REPORTS:
                self.job = self._jobs.update(self.job, stage=stage, done=done, total=total)
                self._reported = time.monotonic()


def run_job(deployment: Deployment, job_id: str) -> None:
    jobs = JobQueue(deployment)
    with jobs.lock(job_id, wait=True):
        job = jobs.get(job_id)
        if job is None or job.state != "queued":
            return
        reporter = _Reporter(jobs, jobs.update(job, state="running", started_at=deployment.now()))
        try:
            manifest = JOB_KINDS[job.kind].run(deployment, job, reporter)
        except (AdindexError, OSError) as error:
            state = "refused" if isinstance(error, RefusedError) else "failed"
            jobs.update(
                reporter.job, state=state, finished_at=deployment.now(), error=without_secrets(str(error))
            )
            log.error("A job did not publish", extra={"job": job.id, "kind": job.kind, "error": str(error)})
        else:
            version = manifest.version if manifest else None
            jobs.update(
                reporter.job,
                state="done",
                finished_at=deployment.now(),
                stage=None,
                done=1,
                total=1,
                version=version,
            )


if __name__ == "__main__":
    lower_priority()
    set_up_logs("jobs")
    try:
        config = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Config)
        give_signs_of_life()
        run_job(Deployment(config), sys.argv[1])
    except OSError as error:
        log.error("A job's record cannot be written", extra={"job": sys.argv[1], "error": str(error)})
        sys.exit(1)
    except Exception:
        log.exception("A job crashed", extra={"job": sys.argv[1]})
        sys.exit(1)
