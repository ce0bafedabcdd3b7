"""Counts the changes that lose to a snapshot, so that their sender learns that they did nothing."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from adindex.core.model.events import row_key
from adindex.core.store.cutoff import all_reach, reach_cutoff
from adindex.speed.ingest.batch_builder import BatchBuilder
from adindex.speed.ingest.stamps import NO_STAMP, decode_stamp


def count_superseded(builder: BatchBuilder, stamps: Mapping[str, str]) -> int:
    """The events of which no row beats its snapshot. A stamp tells whether another change of the row has."""
    cutoffs_of = builder.rules.manifest.cutoffs
    if all(all_reach(changes, cutoffs_of.get(table, [])) for table, changes in builder.changes.items()):
        return 0
    lost, won = np.zeros((2, len(builder.events)), np.bool_)
    for table, changes in builder.changes.items():
        cutoffs = cutoffs_of.get(table, [])
        reached = reach_cutoff(table, changes, cutoffs)
        if stamps and not reached.all():
            reached[~reached] = reach_cutoff(
                table, _as_stamped(table, changes.filter(~reached), stamps), cutoffs
            )
        events = changes["event"].to_numpy()
        won[events[reached]] = lost[events[~reached]] = True
    return sum(not builder.events[index].repeats for index in np.flatnonzero(lost & ~won))


def _as_stamped(table: str, changes: pa.Table, stamps: Mapping[str, str]) -> pa.Table:
    """Each change with the latest time and position that its row has had."""
    own = [decode_stamp(stamps.get(row_key(table, row_id), NO_STAMP)) for row_id in changes["id"].to_pylist()]
    columns = {
        "changed_at": [stamp.latest for stamp in own],
        "server_id": [stamp.server_id if stamp.logged_at == stamp.latest else None for stamp in own],
        "binlog_offset": [stamp.offset for stamp in own],
    }
    for name, values in columns.items():
        changes = changes.set_column(changes.schema.get_field_index(name), name, pa.array(values, pa.int64()))
    return changes
