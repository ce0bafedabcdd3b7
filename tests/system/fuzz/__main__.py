"""Fuzzes the readers, the API and whole deployments, and checks the kernel's bounds."""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.support.paths import ROOT
from tests.support.processes import ADMIN, Server
from tests.support.shops import demo_shop
from tests.system.one_answer.checks import check_deployments

READERS = ("changes", "documents", "words")
TARGETS = (*READERS, "api", "deployments", "bounds")
KERNEL_TESTS = (
    "tests/core/index",
    "tests/importer/mapping/test_plain_targeting.py",
    "tests/importer/mapping/test_values.py::test_integers_of_every_length_are_spelled_as_python_spells_them",
    "tests/serving/search",
    "tests/serving/tickets",
    "tests/serving/users/test_enricher.py::test_the_compiled_merge_gives_the_values_of_the_plain_one",
    "tests/serving/live/test_single_shards.py",
    "tests/system/fuzz/test_awkward_values.py",
)


def fuzz_reader(target, folder, seconds):
    command = [sys.executable, "-m", "tests.system.fuzz.engine", target, folder, str(seconds)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    for failure in folder.glob("failure-*.txt"):
        print(f"{failure.with_suffix('')}:\n{failure.read_text()}")
    executed = re.search(r"number_of_executed_units: (\d+)", done.stdout)
    print(f"{int(executed[1]):,} inputs" if executed and not done.returncode else done.stdout[-5_000:])
    return bool(executed) and not done.returncode and not any(folder.glob("failure-*"))


def fuzz_api(folder, seconds):
    """No `jobs` role runs, so the rebuilds and rollbacks that it asks for stay queued."""
    demo_shop(folder).run("build").check_returncode()
    with Server(folder, "serve", "--workers", "1") as server:
        server.wait_until_ready()
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: {ADMIN['authorization']}", "--max-time", str(seconds)),
            # A schema cannot say which tokens, filters and events make sense, so valid ones may get 422.
            *("--checks", "all", "--exclude-checks", "positive_data_acceptance"),
            *("--request-timeout", "60", "--continue-on-failure"),
        ]
        done = subprocess.run(command, cwd=folder, env=os.environ | {"NO_PROXY": "127.0.0.1"})
        return not done.returncode and server.process.poll() is None


def fuzz_deployments(seconds, seed):
    """The central property test, with fresh seeds until the time is up, or else with the given one."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        chosen = random.getrandbits(32) if seed is None else seed
        print(f"--seed {chosen}", flush=True)
        try:
            print(dict(check_deployments(chosen, count=8)))
        except Exception:
            traceback.print_exc()
            return False
        if seed is not None:
            break
    return True


def check_bounds():
    """Compiled code checks no index, so a wrong one would otherwise read or write unnoticed."""
    command = [sys.executable, "-m", "pytest", "-q", "--numprocesses=2", "--dist=loadgroup", *KERNEL_TESTS]
    command.append("--ignore=tests/core/index/test_jit.py")  # It compiles only its own examples.
    return not subprocess.run(command, cwd=ROOT, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}).returncode


def passes(target, seconds, seed):
    print(f"== {target}", flush=True)
    if target == "bounds":
        return check_bounds()
    if target == "deployments":
        return fuzz_deployments(seconds, seed)
    folder = Path(tempfile.mkdtemp(prefix=f"adindex-fuzz-{target}-"))
    if passed := fuzz_api(folder, seconds) if target == "api" else fuzz_reader(target, folder, seconds):
        shutil.rmtree(folder)
    else:
        print(f"What failed is kept in {folder}")
    return passed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="for each fuzzer (default: 60)")
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--seed", type=int, help="repeats one run of `deployments`")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    failed = [target for target in options.only if not passes(target, options.seconds, options.seed)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
