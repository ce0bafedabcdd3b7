"""The one rule that says whether a row's changes beat its snapshot."""

from collections.abc import Callable
from math import inf

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adindex.core.model.bundles import has_bundles, write_out
from adindex.core.model.events import Position
from adindex.core.model.rows import FEW_ROWS, last_of_each_id, row_schema
from adindex.core.model.tables import TABLES
from adindex.core.store.manifest import Cutoff
from adindex.core.times import MINUTE

# A change bears the time when its statement began, which may be this long before it committed.
_OPEN_TRANSACTION = MINUTE

UNCHANGED = "\0"
"""Begins a key in `lacking` that surely has a value, so that the row is rejected if that is not known."""
_NOT_LOGGED = (
    "{} is large and unchanged, so PostgreSQL did not log it, and its earlier value is not known; "
    "run ALTER TABLE ... REPLICA IDENTITY FULL, and then `adindex audit --repair`"
)

_decode_payload = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

Earlier = Callable[[list[str]], pa.Table]
"""Gives the rows, tombstones included, that some ids had before the changes."""


def winners(table: str, changes: pa.Table, cutoffs: list[Cutoff], earlier: Earlier) -> pa.Table:
    """The last change of each row that has, or once had, any change at or after its cutoff.

    It is *any* change because binlog times run backwards when a statement waits for a lock. The result
    does not depend on how the changes are split over calls, so builds, merges and followers agree.
    """
    rows = changes.select([*row_schema(table).names, "lacking"])
    if not all_reach(changes, cutoffs) and not (reached := reach_cutoff(table, changes, cutoffs)).all():
        rows = rows.filter(_apply_despite_age(rows["id"], reached, earlier))
    if has_bundles(rows):
        rows = write_out(table, rows, earlier)
    if rows["lacking"].null_count < len(rows):
        rows = _keep_lacking_values(rows, earlier)
    rows = rows.remove_column(rows.num_columns - 1)
    last = last_of_each_id(rows, np.arange(len(rows)))
    owners = TABLES[table].owners
    if owners and last["rejected"].null_count < len(last):
        return _keep_last_owners(rows, last, owners, earlier)
    return last


def reach_cutoff(table: str, changes: pa.Table, cutoffs: list[Cutoff]) -> NDArray[np.bool_]:
    reached = np.ones(len(changes), np.bool_)
    for block, cutoff in enumerate(cutoffs):
        if cutoff.time is None:
            continue
        times = changes["changed_at"].to_numpy()
        passed = (times >= cutoff.time) | (times == cutoff.snapshot_second)
        if cutoff.position:
            comparable = changes["server_id"].fill_null(-1).to_numpy() == cutoff.position.server_id
            offsets = changes["binlog_offset"].fill_null(0).to_numpy()
            # A connector that reads a replica gives the primary's id with the replica's position.
            began = min((each for each in (cutoff.as_of, cutoff.open_since) if each is not None), default=0)
            recent = times >= began - _OPEN_TRANSACTION
            # A stop may have waited even longer to commit, and it spends nothing if it has not.
            in_doubt = passed & (recent | stops(table, changes)) & changes["from_connector"].to_numpy()
            passed = np.where(comparable, (offsets >= cutoff.position.offset) | in_doubt, passed)
        reached &= passed | (changes["block"].to_numpy() != block)
    return reached


def all_reach(changes: pa.Table, cutoffs: list[Cutoff]) -> bool:
    """If so, `reach_cutoff` is true of each change. That is nearly always so, and quick to tell."""
    return all(cutoff.time is None or _all_pass(changes, cutoff.time, cutoff.position) for cutoff in cutoffs)


def _all_pass(changes: pa.Table, time: int, position: Position | None) -> bool:
    if position:
        least, greatest = _span(changes["server_id"])
        if least <= position.server_id <= greatest:
            return least == greatest and _span(changes["binlog_offset"])[0] >= position.offset
    return _span(changes["changed_at"])[0] >= time


def _span(numbers: pa.ChunkedArray) -> tuple[float, float]:
    """The least and the greatest. A null could be any number."""
    if numbers.null_count or not len(numbers):
        return -inf, inf
    if len(numbers) < FEW_ROWS:
        return min(listed := numbers.to_pylist()), max(listed)
    return int((array := numbers.to_numpy()).min()), int(array.max())


def stops(table: str, rows: pa.Table) -> NDArray[np.bool_]:
    """Which rows hold delivery back. A deleted row is inactive."""
    return np.asarray(pc.equal(rows["active"], bool(TABLES[table].owners)))


def _apply_despite_age(
    ids: pa.ChunkedArray, reached: NDArray[np.bool_], earlier: Earlier
) -> NDArray[np.bool_]:
    """Which changes apply: those from a row's first that reached the cutoff onwards."""
    encoded = ids.combine_chunks().dictionary_encode()
    codes, order = encoded.indices.to_numpy(), np.arange(len(ids))
    first = np.full(len(encoded.dictionary), len(ids))
    np.minimum.at(first, codes[reached], order[reached])
    applies = order >= first[codes]
    if not applies.all():
        before = earlier(pc.unique(ids.filter(~applies)).to_pylist())
        beaten = before.filter(pc.is_valid(before["changed_at"]))["id"]
        applies |= pc.is_in(ids, beaten.combine_chunks()).to_numpy()
    # Rows whose ids could not be read are not one row, so each stands alone.
    return np.where(pc.equal(ids, "").to_numpy(), reached, applies)


def _keep_lacking_values(rows: pa.Table, earlier: Earlier) -> pa.Table:
    """A payload keeps the value that it had for each key of which a change says nothing."""
    ids = pc.unique(rows["id"].filter(rows["lacking"].is_valid())).to_pylist()
    before = earlier(ids)
    known = dict(zip(before["id"].to_pylist(), before["payload"].to_pylist(), strict=True))
    unsound = set(before.filter(before["rejected"].is_valid())["id"].to_pylist())
    payloads, reasons = [], []
    for row_id, payload, lacking, reason in zip(
        *(rows[name].to_pylist() for name in ("id", "payload", "lacking", "rejected")), strict=True
    ):
        if lacking and payload:
            old, new = _decode_payload(known.get(row_id) or "{}"), _decode_payload(payload)
            for listed in msgspec.json.decode(lacking):
                key = listed.removeprefix(UNCHANGED)
                if key != listed and (key not in old or row_id in unsound):
                    reason = reason or _NOT_LOGGED.format(key)
                elif key in old:
                    new[key] = old[key]
            payload = msgspec.json.encode(new).decode()
        known[row_id] = payload
        (unsound.add if reason else unsound.discard)(row_id)
        payloads.append(payload)
        reasons.append(reason)
    rejected = pa.array(reasons, pa.string())
    active = pc.and_(rows["active"], pc.equal(rejected.is_null(), rows["rejected"].is_null()))
    for name, values in (
        ("payload", pa.array(payloads, pa.string())),
        ("rejected", rejected),
        ("active", active),
    ):
        rows = rows.set_column(rows.schema.get_field_index(name), name, values)
    return rows


def _keep_last_owners(rows: pa.Table, last: pa.Table, owners: tuple[str, ...], earlier: Earlier) -> pa.Table:
    """A rejected guard that names no owner stops whoever owned it just before."""
    ownerless = pc.field("rejected").is_valid() & (pc.field("id") != "")
    for owner in owners:
        ownerless &= pc.field(owner).is_null()
    orphans = last.filter(ownerless)
    if not len(orphans):
        return last
    ids = orphans["id"].combine_chunks()
    known: dict[str, list[dict[str, str | None]]] = {row_id: [] for row_id in ids.to_pylist()}
    for row in earlier(list(known)).to_pylist():
        if not row["deleted"]:
            known[row["id"]].append({owner: row[owner] for owner in owners})
    for row in rows.filter(pc.is_in(rows["id"], ids)).to_pylist():
        if row["deleted"]:
            known[row["id"]] = []
        elif any(row[owner] for owner in owners):
            known[row["id"]] = [{owner: row[owner] for owner in owners}]
    adopted = [row | owner for row in orphans.to_pylist() for owner in known[row["id"]] or [{}]]
    return pa.concat_tables([last.filter(~ownerless), pa.Table.from_pylist(adopted, last.schema)])
