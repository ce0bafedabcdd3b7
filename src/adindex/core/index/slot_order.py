"""The order in which a build gives rows their slots. It changes no answer, only how fast one is found.

Lookups read the groups that bid most, and then those groups' ads. Side by side, such records and their texts
fill few pages of memory, whose addresses the processor can remember.
"""

import numpy as np
import pyarrow as pa

from adindex.core.index.arrays import Arrays
from adindex.core.index.structures.symbols import find_all
from adindex.core.index.write.arrow_columns import integers_of, reordered


def in_slot_order(arrays: Arrays, table: str, rows: pa.Table) -> pa.Table:
    if table == "ad_groups":
        kinds = arrays.campaigns["kind"][find_all(arrays, "campaign_ids", rows["campaign_id"])]
        return reordered(rows, np.lexsort((-integers_of(rows["default_bid_micros"], 0), kinds)))
    if table == "ads":
        return reordered(rows, np.argsort(find_all(arrays, "ad_group_ids", rows["ad_group_id"])))
    return rows
