"""Maps a block's source rows to model rows, and decides what a rejected row still does."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.model.rows import row_schema
from adindex.core.model.tables import CAMPAIGN_KINDS, Kind
from adindex.importer.mapping.evaluator import Evaluator
from adindex.importer.mapping.expressions.coercion import prepare_for
from adindex.importer.mapping.expressions.parser import Sql
from adindex.importer.mapping.names import folded
from adindex.importer.mapping.plan import Formula, Plan
from adindex.importer.mapping.values.column import NO_TEXT, Column, constant, fault_where, filled, first_fault
from adindex.importer.mapping.values.column_parsers import read_kind
from adindex.importer.mapping.values.keywords import read_keywords, read_match_types
from adindex.importer.mapping.values.payload import write_objects, write_values
from adindex.importer.mapping.values.source_types import type_named

_NO_MATCH_TYPE = (
    'there is none; map the column that has it, write the text as [exact] or "phrase", '
    "or set default_match_type"
)


class Mapped(NamedTuple):
    rows: pa.Table
    """Of `row_schema`, one for each source row."""
    left_out: pa.Array
    """True for the rows that fail `where`."""
    id_faults: pa.Array | None
    order: Column | None
    """What `latest_by` gives, as text that casts to `RowMapper.order_type`."""


class RowMapper:
    """Safe to share between threads."""

    def __init__(self, plan: Plan, sql: Sql, ordered: bool) -> None:
        """`ordered` is for a snapshot, which needs `latest_by` too, and can wait for compiling."""
        self.plan, self._reads_snapshot = plan, ordered
        self._latest_by = plan.latest_by if ordered else None
        self._schema = row_schema(plan.model.name)
        self._types = dict(zip(self._schema.names, self._schema.types, strict=True))
        formulas = [
            *plan.columns.values(),
            *plan.payload.values(),
            *filter(None, [plan.where, self._latest_by]),
        ]
        needs_sql = any(formula.compiled for formula in formulas)
        self._evaluator = Evaluator(plan, formulas, sql.connection if needs_sql else None, not ordered)

    def map(self, sources: dict[str, Column], size: int, unusable: pa.Array | None = None) -> Mapped:
        """`sources` has the text of each of the plan's source columns, already cast to its type.

        `unusable` gives the reason for each row that is to be rejected whatever `where` makes of it.
        """
        computed = self._evaluator.compute(sources, size)
        model = self.plan.model
        columns = {
            column.name: self._read(column.name, column.kind, formula, computed)
            for column in model.columns
            if (formula := self.plan.columns.get(column.name))
        }
        wordless = None
        if "match_type" in columns:
            default, negative = self.plan.block.default_match_type, bool(model.owners)
            columns["text"], columns["match_type"], wordless = read_keywords(
                columns["text"], columns["match_type"], default, negative
            )
        for column in model.columns:
            if column.required:
                columns[column.name] = _required(column.name, columns[column.name])
        if self.plan.payload:
            columns["payload"] = self._write_payload(computed)

        values = {name: column.values for name, column in columns.items()}
        faults = [column.faults for column in columns.values()]
        where = self._read("where", "flag", self.plan.where, computed) if self.plan.where else None
        order = self._read_order(computed[self._latest_by]) if self._latest_by else None
        left_out = pc.invert(filled(where.values, False)) if where else constant(False, pa.bool_(), size)
        in_doubt = first_fault([unusable, where and where.faults, order and order.faults])
        if in_doubt is not None:
            left_out = pc.and_(left_out, in_doubt.is_null())
            faults.insert(0, in_doubt)
        if model.owners:
            faults.append(self._keep_first_owner(values, size))
        rows = self._finish(values, first_fault(faults), wordless, size)
        return Mapped(rows, left_out, columns["id"].faults, order)

    @property
    def order_type(self) -> str | None:
        if self._latest_by is None:
            return None
        return self._latest_by.result.sql if self._latest_by.result.family == "nested" else "DECIMAL(38,9)"

    def _read(self, name: str, kind: Kind, formula: Formula, computed: dict[Formula, Column]) -> Column:
        texts = computed[formula].labelled(f"{name}: ")
        renamed = not formula.compiled and folded(formula.text) != name
        if kind == "match_type":
            read = read_match_types(texts.values, formula.result.family, bool(self.plan.model.owners))
        else:
            read = read_kind(kind, texts.values, formula.result.family, may_compile=self._reads_snapshot)
        read = read.labelled(f"{name}: {formula.text} " if renamed else f"{name}: ")
        return Column(read.values, first_fault([texts.faults, read.faults]))

    def _read_order(self, texts: Column) -> Column:
        if self._latest_by and self._latest_by.result.family == "nested":
            return texts.labelled("latest_by: ")
        values, faults = prepare_for("order", texts.values)
        if faults is not None:
            values = pc.if_else(faults.is_null(), values, NO_TEXT)
        return Column(values, first_fault([texts.faults, faults])).labelled("latest_by: ")

    def _write_payload(self, computed: dict[Formula, Column]) -> Column:
        columns = {}
        for name, formula in self.plan.payload.items():
            bare = not formula.compiled and not formula.result.declared
            sniffed = (self.plan.mapped.sniffed or {}).get(formula.reads[0]) if bare else None
            texts = computed[formula]
            written = write_values(texts.values, formula.result.family, type_named(sniffed or "").family)
            columns[name] = Column(written.values, first_fault([texts.faults, written.faults])).labelled(
                f"{name}: "
            )
        return write_objects(columns)

    def _keep_first_owner(self, values: dict[str, pa.Array], size: int) -> pa.Array | None:
        owned = pa.repeat(False, size)
        for name in self.plan.model.owners:
            if name in values:
                values[name] = pc.if_else(owned, NO_TEXT, values[name])
                owned = pc.or_(owned, values[name].is_valid())
        return fault_where(
            pc.invert(owned), f"it has no owner; one of {', '.join(self.plan.model.owners)} must be set"
        )

    def _finish(
        self, values: dict[str, pa.Array], rejected: pa.Array | None, wordless: pa.Array | None, size: int
    ) -> pa.Table:
        """Whatever is unknown holds delivery back: a guard stays in force, and any other row is off."""
        is_guard = bool(self.plan.model.owners)
        active = (
            filled(values["active"], is_guard) if "active" in values else constant(True, pa.bool_(), size)
        )
        if rejected is not None:
            values["rejected"] = rejected
            if not is_guard:
                active = pc.and_(active, rejected.is_null())
            elif wordless is not None:
                active = pc.and_not(active, wordless)
            if "expires_at" in values:
                values["expires_at"] = pc.if_else(rejected.is_null(), values["expires_at"], NO_TEXT)
        values.update(active=active, deleted=constant(False, pa.bool_(), size))
        defaults = {"kind": CAMPAIGN_KINDS[0], "negative": False}
        arrays = []
        for name, value_type in self._types.items():
            array = values[name] if name in values else constant(defaults.get(name), value_type, size)
            arrays.append(filled(array, defaults[name]) if name in defaults else array)
        return pa.Table.from_arrays(arrays, schema=self._schema)


def _required(name: str, column: Column) -> Column:
    if not column.values.null_count:
        return column
    reason = _NO_MATCH_TYPE if name == "match_type" else "it is empty"
    return Column(
        column.values, first_fault([column.faults, fault_where(column.values.is_null(), f"{name}: {reason}")])
    )
