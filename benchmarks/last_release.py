"""Ordinary and awkward lookups, beside the last release's.

Each side builds the same marketplace with its own code, and answers in a process of its own, which runs
lookup_timer.py. The release's code comes from this repository's history.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adindex.serving.protocol.messages import MAX_LIMIT
from benchmarks.bench import Bench
from benchmarks.cliffs import long_lookups, wands_case
from benchmarks.figures import Figure, Findings
from benchmarks.measuring import ROUNDS, Contender, micros_per_lookup
from benchmarks.sites import Site
from benchmarks.workload import Lookups, Workload

VERSION, _COMMIT = "0.1.0", "294ddb9"
NO_RELEASE = f"Skipped: this checkout's history does not have {VERSION}."
_ROOT = Path(__file__).resolve().parents[1]


def last_release(bench: Bench) -> Findings:
    """A lookup that uses no newer feature, beside the same lookup in the last release."""
    if not (released := released_environment(bench)):
        yield NO_RELEASE
        return
    search, display = bench.workload.lookups("search"), bench.workload.lookups("display")
    cases = {
        "a search lookup": search[:9_000],
        "a display lookup": display[:9_000],
        "a query of 64 words": long_lookups(bench),
        "a search with limit 10,000": [each | {"limit": MAX_LIMIT} for each in search[:600]],
        "a display lookup with limit 10,000": [each | {"limit": MAX_LIMIT} for each in display[:120]],
    }
    yield from _compare(bench, released, bench.workload, bench.site, cases)
    if case := wands_case(bench):
        workload, lookups = case
        yield from _compare(bench, released, workload, bench.build(workload)[0], {"a real query": lookups})


def _compare(
    bench: Bench, released: dict[str, str], workload: Workload, own: Site, cases: dict[str, Lookups]
) -> Findings:
    site = Site.create(bench.new_path(), workload)
    subprocess.run(site.command("build"), env=released, capture_output=True, check=True)
    with _timer(own, dict(os.environ)) as ours, _timer(site, released) as theirs:
        for name, lookups in cases.items():
            now, before = micros_per_lookup([ours, theirs], lookups, len(lookups) // (ROUNDS + 1))
            yield Figure(f"CPU for {name} in process", now, "µs", VERSION, before, at_most=1.1)


def released_environment(bench: Bench) -> dict[str, str] | None:
    """One in which Python imports the last release's code."""
    archive = subprocess.run(["git", "archive", _COMMIT], cwd=_ROOT, capture_output=True, check=False)
    if archive.returncode:
        return None
    (code := bench.new_path()).mkdir()
    subprocess.run(["tar", "--extract"], cwd=code, input=archive.stdout, check=True)
    return os.environ | {"PYTHONPATH": str(code / "src")}


@contextmanager
def _timer(site: Site, environment: dict[str, str]) -> Iterator[Contender]:
    # With -P, this folder's modules cannot hide those of the standard library.
    command = [sys.executable, "-P", Path(__file__).with_name("lookup_timer.py"), site.file]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True
    ) as timer:

        def seconds(lookups: Lookups) -> float:
            print(json.dumps(lookups), file=timer.stdin, flush=True)
            return float(timer.stdout.readline())

        yield seconds
