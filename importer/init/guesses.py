"""Guesses how one source table feeds one table of the model."""

import re
from dataclasses import dataclass, field
from functools import cache

from adindex.core.model.tables import CAMPAIGN_KINDS, MATCH_TYPES, PARENTS, TABLES, Column
from adindex.importer.database import connect, identifier, literal
from adindex.importer.init import vocabulary
from adindex.importer.init.sampler import SourceTable
from adindex.importer.mapping import status_words


@dataclass(frozen=True)
class Guess:
    value: str | float | list[str] | dict[str, str]
    why: str = ""


@dataclass
class BlockGuess:
    table: str
    source: SourceTable
    settings: dict[str, Guess] = field(default_factory=dict)
    columns: dict[str, Guess] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    status: str | None = None
    """The column that `active` compares, if it is no flag."""
    attributes: set[str] = field(default_factory=set)
    """Those by which a block of criteria is known to admit."""
    todo: list[str] = field(default_factory=list)

    @property
    def missing(self) -> list[str]:
        model = TABLES[self.table]
        required = [
            column.name for column in model.columns if column.required and column.kind != "match_type"
        ]
        missing = [name for name in required if name not in self.columns]
        if model.owners and not self.columns.keys() & model.owners:
            missing.append(" or ".join(model.owners))
        return missing

    def read(self, column: str) -> str:
        """The column as SQL, noting that it is used."""
        self.used.add(column)
        plain = re.fullmatch(r"[A-Za-z_]\w*", column) and column.lower() not in _reserved_words()
        return column if plain else identifier(column)


def guess_block(table: str, source: SourceTable) -> BlockGuess:
    block = BlockGuess(table, source)
    _guess_id(block)
    _guess_active(block)
    for column in TABLES[table].columns[2:]:
        if found := source.find(column.name, *_synonyms(column, source)):
            _guess_column(block, column, found)
    _guess_defaults(block)
    _guess_where(block)
    # A campaign's or a group's name is the advertiser's own business, so only these go out unasked.
    if table in ("ads", "items") and (payload := list(filter(None, map(source.find, vocabulary.PAYLOAD)))):
        block.used.update(payload)
        block.settings["payload"] = Guess(payload, "returned with each ad")
    return block


@cache
def _reserved_words() -> set[str]:
    with connect() as connection:
        found = connection.sql(
            "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category = 'reserved'"
        )
        return {word for (word,) in found.fetchall()}


def _id_names(table: str) -> list[str]:
    return [f"{noun}_id" for noun in vocabulary.NOUNS[table]]


def _synonyms(column: Column, source: SourceTable) -> list[str]:
    if parent := PARENTS.get(column.name):
        declared = [key.lower() for key, table in source.parents.items() if table == parent]
        return [*declared, *(["ad_id"] if parent == "ads" else _id_names(parent))]
    return list(vocabulary.COLUMNS.get(column.name, ()))


def _guess_id(block: BlockGuess) -> None:
    source = block.source
    if extended := TABLES[block.table].extends:
        key = list(filter(None, [source.find(*_id_names(extended), "id")]))
    elif block.table == "negative_lists" and not source.primary_key and not source.find("id"):
        # A list's id repeats for each campaign that has the list.
        lists = ("negative_list_id", *vocabulary.COLUMNS["negative_list_id"])
        key = list(filter(None, [source.find(*_id_names("campaigns")), source.find(*lists)]))
    elif _is_history(source) and (own := source.find(*_id_names(block.table)[:1])) not in (
        None,
        *source.primary_key,
    ):
        key = [own or ""]  # Its `id` numbers the revisions.
    else:
        key = source.primary_key or list(filter(None, [source.find("id", *_id_names(block.table))]))
    if not key:
        return
    modified = source.find(*vocabulary.MODIFIED)
    groups = (*_id_names("ad_groups"), "shared_set_id")
    group = source.find(*groups) if block.table in ("keywords", "negative_keywords") else None
    if group and group not in key and _is_shared(source, key[0], group):
        key = [group, *key]
    key = [column for column in key if column != modified] or key
    if (
        modified
        and key != source.primary_key
        and (source.repeats(*key) or _is_history(source) or modified in source.primary_key)
    ):
        block.settings["latest_by"] = Guess(block.read(modified), "it looks like a table of history")
    parts = ", ".join(map(block.read, key))
    block.columns["id"] = (
        Guess(f"concat_ws(':', {parts})", "one column is not enough") if key[1:] else Guess(parts)
    )


def _is_history(source: SourceTable) -> bool:
    return "history" in source.name.lower()


def _is_shared(source: SourceTable, key: str, group: str) -> bool:
    """Google gives one keyword text the same id in every ad group."""
    pairs = set(zip(source.sample[key], source.sample[group], strict=True))
    return len(pairs) > len({row_id for row_id, _ in pairs}) and not source.primary_key


def _guess_active(block: BlockGuess) -> None:
    source = block.source
    statuses = [f"{noun}_status" for noun in vocabulary.NOUNS[block.table]]
    if switch := source.find(*status_words.SWITCHES):
        block.columns["active"] = Guess(block.read(switch))
    elif status := source.find(*status_words.STATUSES, *statuses, "audit_status", "review_status"):
        block.status = status
        seen = _seen(source, status)
        # A status that nobody foresaw must stop an ad, and must leave a guard in force.
        test, known = ("NOT IN", status_words.OFF) if TABLES[block.table].owners else ("IN", status_words.ON)
        chosen = [value for value in known if value in map(str.upper, seen)] or known[:2]
        expression = f"upper({block.read(status)}::VARCHAR) {test} ({', '.join(map(literal, chosen))})"
        block.columns["active"] = Guess(expression, f"values seen: {', '.join(seen[:8]) or 'none'}")


def _guess_column(block: BlockGuess, column: Column, found: str) -> None:
    if column.kind == "campaign_kind" and not _all_among(block.source, found, CAMPAIGN_KINDS):
        return
    sql = block.read(found)
    if column.kind == "money" and "micro" not in found.lower():
        unit, factor = ("cents", 10_000) if "cent" in found.lower() else ("whole currency units", 1_000_000)
        block.columns[column.name] = Guess(f"{sql} * {factor}", f"{found} is in {unit}")
        block.settings["types"] = Guess({found: "decimal(18,6)"})
    elif column.kind == "match_type" and not _all_among(block.source, found, MATCH_TYPES):
        seen = ", ".join(_seen(block.source, found)[:8])
        block.columns[column.name] = Guess(sql, f"turn {seen} into {', '.join(MATCH_TYPES)} with CASE")
    else:
        block.columns[column.name] = Guess(sql)


def _guess_defaults(block: BlockGuess) -> None:
    if block.table == "campaigns" and "advertiser_id" not in block.columns:
        block.columns["advertiser_id"] = Guess("'1'", "no such column, so all campaigns have one advertiser")
    if "text" in block.columns and "match_type" not in block.columns:
        block.settings["default_match_type"] = Guess("broad", 'for text that is not [exact] or "phrase"')


def _guess_where(block: BlockGuess) -> None:
    tests = []
    if deleted := block.source.find(*status_words.DELETED):
        tests.append(f"{block.read(deleted)}::BOOLEAN IS NOT TRUE")
    if "text" in block.columns and (negative := block.source.find(*vocabulary.COLUMNS["negative"])):
        tests.append(f"{block.read(negative)}::BOOLEAN IS {'NOT ' * (block.table == 'keywords')}TRUE")
    if tests:
        block.settings["where"] = Guess(" AND ".join(tests), "other rows are absent")


def _seen(source: SourceTable, column: str) -> list[str]:
    return sorted({str(value)[:40] for value in source.sample[column] if value is not None})


def _all_among(source: SourceTable, column: str, known: tuple[str, ...]) -> bool:
    return all(value.lower() in known for value in _seen(source, column))
