"""Refuses a mapping that would serve rows which their source plainly calls paused."""

from adindex.core.errors import InputError
from adindex.importer.database import Connection, identifier, literal
from adindex.importer.mapping.names import matching
from adindex.importer.mapping.status_words import DELETED, OFF, STATUSES, SWITCHES
from adindex.importer.mapping.values.column import shown
from adindex.importer.snapshot.block_reader import BlockReader

_FALSE, _TRUE = ("FALSE", "F", "NO", "N", "0"), ("TRUE", "T", "YES", "Y", "1")


def refuse_unread_status(reader: BlockReader, connection: Connection) -> None:
    """Only for a block with neither `active` nor `where`. A guard or a score that stays on serves nothing."""
    plan, snapshot = reader.plan, reader.snapshot
    if not snapshot or "active" in plan.columns or plan.where or plan.model.owners or plan.model.extends:
        return
    statuses = (*STATUSES, f"{plan.model.noun} status")
    for names, words in ((statuses, OFF), (SWITCHES, _FALSE), (DELETED, _TRUE)):
        for column in (found for name in names for found in matching(name, snapshot.columns)):
            text = f"{identifier(column)}::VARCHAR"
            is_off = f"upper(trim({text})) IN ({', '.join(map(literal, words))})"
            if off := connection.sql(f"SELECT {text} FROM {snapshot.sql} WHERE {is_off} LIMIT 1").fetchall():
                raise InputError(
                    f"`{reader.key}`: some rows have {shown(off[0][0])} in the column `{column}`, and they "
                    "would be served, since nothing maps `active`. Say in `columns.active` which rows are "
                    'active, or set it to "true" if all are.'
                )
