"""Builds and merges: their time, and what they leave on disk.

adindex's time is the whole command by the wall clock, from Python's start through reading, mapping, checking
and publishing, with its code compiled. A peer's is indexing alone, from documents that are ready and sorted,
until they are on disk and searchable. adindex and Lucene take turns, and each gives its median, since one
slow build would else decide the ratio. OpenSearch builds once, and its start and its merge to one segment are
left out.

Sizes are allocated bytes. adindex's is its whole store, with every row, servable or not.
"""

import statistics

from benchmarks.bench import CHECKED_DISPLAY, CHECKED_SEARCH, RUNS, Bench
from benchmarks.changes import Changes
from benchmarks.figures import Figure, Findings
from benchmarks.measuring import ROUNDS, megabytes_on_disk
from benchmarks.peers.lucene import Lucene


def agreement(bench: Bench) -> Findings:
    """All three engines return the same ads."""
    for peer in filter(None, (bench.lucene, bench.opensearch)):
        yield (
            f"{peer.name} ({peer.documents:,} documents, segments: {peer.segments}) gives adindex's ads, "
            f"keywords and bids, in order, for {CHECKED_SEARCH} search and {CHECKED_DISPLAY} display lookups."
        )


def build(bench: Bench) -> Findings:
    """A full build, beside the peers' indexing."""
    ours = bench.build_runs
    if peer := bench.lucene:
        turns = [(bench.build(bench.workload)[1], _lucene_build_seconds(bench)) for _ in range(ROUNDS)]
        ours, theirs = zip(*turns, strict=True)
        yield f"Lucene's builds took {', '.join(f'{run:.2f}' for run in theirs)} s."
        medians = statistics.median(ours), statistics.median(theirs)
        yield Figure("Full build", medians[0], "s", peer.name, medians[1], times_less=4)
    yield f"adindex's builds took {', '.join(f'{run:.2f}' for run in ours)} s."
    if peer := bench.opensearch:
        yield Figure("Full build", statistics.median(ours), "s", peer.name, peer.build_seconds, times_less=6)
        yield f"OpenSearch then took {peer.merge_seconds:.1f} s more to merge to one segment."


def _lucene_build_seconds(bench: Bench) -> float:
    with Lucene(bench.new_path()) as lucene:
        lucene.build(bench.documents)
        return lucene.build_seconds


def disk(bench: Bench) -> Findings:
    """The index on disk."""
    allocated, apparent = megabytes_on_disk(bench.site.config.store_path)
    yield f"adindex's store takes {allocated:,.1f} MB. Its apparent size, with holes, is {apparent:,.1f} MB."
    if peer := bench.opensearch:
        yield Figure("Index on disk", allocated, "MB", peer.name, peer.megabytes, times_less=1)
    if peer := bench.lucene:
        theirs, _ = megabytes_on_disk(peer.folder)
        yield Figure("Index on disk", allocated, "MB", "Lucene, which keeps no rows", theirs)


def merge(bench: Bench) -> Findings:
    """A merge of new bids for 1 keyword in 100, beside a full build."""
    site, changes, count = bench.copy_of_site(), Changes(bench.workload), bench.options.keywords // 100
    for kind, options in (("delta", []), ("compaction", ["--compact"])):
        merges = []
        for _ in range(RUNS):
            site.submit(changes.bids(count))
            merges.append(site.run("merge", *options))
        ours, full = statistics.median(merges), statistics.median(bench.build_runs)
        yield Figure(
            f"A merge of {count:,} bid changes, as a {kind}", ours, "s", "a full build", full, at_most=0.5
        )
