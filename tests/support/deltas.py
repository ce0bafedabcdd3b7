"""A test's site is so small that every merge would compact. These helpers make that a choice."""

from unittest.mock import patch

import msgspec

from adindex.batch import delta
from adindex.batch.checks.statistics import Statistics
from adindex.core.store.table_rows import rows_of


def merging(*, compact):
    return patch.object(delta, "must_compact", lambda *_: compact)


def assert_measures_are_those_of_a_recount(site, manifest):
    kept = manifest.measures
    with site.store.folder.scratch() as folder:
        rows = {table: each.files(folder) for table, each in rows_of(site.store, manifest).items()}
        recounted = Statistics(rows, manifest.mapping.timezone, kept.measured_at).measures()
    found, expected = _reported(kept), _reported(recounted)
    assert found == expected, f"{found}\nand not {expected}"


def _reported(measures):
    return {
        name: (value.count, value.median_micros) if name.endswith("bids") else value
        for name, value in msgspec.structs.asdict(measures).items()
    }
