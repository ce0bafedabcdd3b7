"""What a first start spends on compiling, with an empty cache: the median of three, taken in turns."""

import os
import subprocess
import sys

import numpy as np

from benchmarks.bench import RUNS, Bench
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
    sides = {"adindex.serving.search.warmup": dict(os.environ), "adindex.serving.warming": released}
    runs = [[_seconds(bench, *side) for side in sides.items()] for _ in range(RUNS)]
    ours, theirs = np.median(runs, axis=0).tolist()
    yield Figure("Compiling at the first start", ours[0], "s", VERSION, theirs[0], at_most=0.5)
    yield Figure("The CPU for that, on all cores", ours[1], "s", VERSION, theirs[1])


def _seconds(bench: Bench, module: str, environment: dict[str, str]) -> list[float]:
    """By the wall clock, and of CPU."""
    command = [sys.executable, "-P", "-c", _PROGRAM.format(module=module)]
    output = subprocess.check_output(command, env=environment | {"NUMBA_CACHE_DIR": str(bench.new_path())})
    return [float(each) for each in output.split()]
