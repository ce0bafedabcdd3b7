"""What a first start spends on compiling, with an empty cache. Each side runs once, in its own process."""

import os
import subprocess
import sys

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Findings
from benchmarks.last_release import NO_RELEASE, VERSION, released_environment

_PROGRAM = """
import os, time
from {module} import warm_up
started, used = time.perf_counter(), sum(os.times()[:4])
warm_up()
print(time.perf_counter() - started, sum(os.times()[:4]) - used)
"""


def compiling(bench: Bench) -> Findings:
    """The wait for compiling at the first start, beside the last release's."""
    if not (released := released_environment(bench)):
        yield NO_RELEASE
        return
    ours = _seconds(bench, "adindex.serving.search.warmup", dict(os.environ))
    theirs = _seconds(bench, "adindex.serving.warming", released)
    yield Figure("Compiling at the first start", ours[0], "s", VERSION, theirs[0], at_most=0.5)
    yield Figure("The CPU for that, on all cores", ours[1], "s", VERSION, theirs[1])


def _seconds(bench: Bench, module: str, environment: dict[str, str]) -> list[float]:
    """By the wall clock, and of CPU."""
    command = [sys.executable, "-P", "-c", _PROGRAM.format(module=module)]
    output = subprocess.check_output(command, env=environment | {"NUMBA_CACHE_DIR": str(bench.new_path())})
    return [float(each) for each in output.split()]
