"""Refuses a mapping that would serve rows which their source plainly calls paused."""

from contextlib import suppress

import duckdb

from adindex.core.errors import InputError
from adindex.importer.database import Connection, identifier, literal
from adindex.importer.mapping.names import matching
from adindex.importer.mapping.status_words import DELETED, OFF, STATUSES, SWITCHES
from adindex.importer.mapping.values.column import shown
from adindex.importer.snapshot.block_reader import BlockReader

_IS_OFF = f"upper(spelled) IN ({', '.join(map(literal, OFF))})"
_IS_TRUE = "coalesce(TRY_CAST(spelled AS BOOLEAN), TRY_CAST(spelled AS DOUBLE) <> 0)"


def refuse_unread_status(reader: BlockReader, connection: Connection) -> None:
    """Only for a block with neither `active` nor `where`. A guard or a score that stays on serves nothing."""
    plan, snapshot = reader.plan, reader.snapshot
    if not snapshot or "active" in plan.columns or plan.where or plan.model.owners or plan.model.extends:
        return
    unread = sorted(snapshot.columns.keys() - {source.name for source in plan.sources.values()})
    statuses = (*STATUSES, f"{plan.model.noun} status")
    for names, is_off in ((statuses, _IS_OFF), (SWITCHES, f"NOT {_IS_TRUE}"), (DELETED, _IS_TRUE)):
        for column in (found for name in names for found in matching(name, unread)):
            values = f"SELECT trim({identifier(column)}::VARCHAR) AS spelled FROM {snapshot.sql}"
            with suppress(duckdb.Error):  # A column that nothing maps need not be readable.
                for (spelled,) in connection.sql(f"FROM ({values}) WHERE {is_off} LIMIT 1").fetchall():
                    raise InputError(
                        f"`{reader.key}`: some rows have {shown(spelled)} in the column `{column}`. Nothing "
                        "maps `active`, so such rows would be served. Say in `columns.active` which rows are "
                        'active, or set it to "true" if all are.'
                    )
