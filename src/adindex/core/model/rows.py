"""Arrow schemas of mapped rows, as versions, the view and the index exchange them."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adindex.core.model.tables import TABLES

FEW_ROWS = 100
"""Below this, setting up one of Arrow's functions costs more than going through the values in Python."""

_TYPES = {"flag": pa.bool_(), "money": pa.int64(), "number": pa.float64()}


@cache
def row_schema(table: str) -> pa.Schema:
    """The model's columns, then:

    - `payload`: a JSON object as text, or null.
    - `rejected`: why the row cannot be used, or null. A rejected row keeps its id and owner where they
      could be read, and is inactive unless it is a guard that stops its owner.
    - `deleted`: a tombstone, which remembers that a change has beaten the snapshot.
    - `changed_at`: the time of the row's last change, or null if it is the snapshot's.

    `active` and `deleted` are never null. Ids are unique, except among rejected guards, where one id may
    stop several owners and an unreadable id is "".
    """
    model = TABLES[table]
    fields = [(column.name, _TYPES.get(column.kind, pa.string())) for column in model.columns]
    if model.has_payload:
        fields.append(("payload", pa.string()))
    return pa.schema(
        [*fields, ("rejected", pa.string()), ("deleted", pa.bool_()), ("changed_at", pa.int64())]
    )


@cache
def change_schema(table: str) -> pa.Schema:
    """A row as one event leaves it. Changes are kept in arrival order, and an id may come many times.

    `block` counts the table's sources from 0, `event` is the index of the event among those mapped
    together, and `server_id` and `binlog_offset` are that event's position, if it has one.
    `from_connector` says that the position may be in another binlog than that server's own.
    `lacking` is a JSON list of the payload's keys for which the event had no column, or null.
    """
    extra = [("block", pa.int32()), ("event", pa.int32()), ("server_id", pa.int64())]
    return pa.schema(
        [
            *row_schema(table),
            *extra,
            ("binlog_offset", pa.int64()),
            ("from_connector", pa.bool_()),
            ("lacking", pa.string()),
        ]
    )


def last_of_each_id(rows: pa.Table, turns: NDArray[np.int64]) -> pa.Table:
    """For each id, the rows of its highest turn. A row whose id could not be read is never replaced."""
    if len(rows) < FEW_ROWS and len(set(rows["id"].to_pylist())) == len(rows):
        return rows
    encoded = rows["id"].combine_chunks().dictionary_encode()
    if len(encoded.dictionary) == len(rows):
        return rows
    codes = encoded.indices.to_numpy()
    last = np.zeros(len(encoded.dictionary), np.int64)
    np.maximum.at(last, codes, turns)
    return rows.filter((turns == last[codes]) | pc.equal(rows["id"], "").to_numpy())


def not_replaced(rows: pa.Table, winners: pa.Table) -> pa.Table:
    """The rows that none of the winners takes the place of."""
    replaced = pc.is_in(rows["id"], winners["id"].combine_chunks())
    return rows.filter(pc.or_(pc.invert(replaced), pc.equal(rows["id"], "")))
