"""What a statement in the binlog does to rows, which no record of rows will show."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from adindex.speed.binlog.protocol import Kind, Record
from adindex.speed.binlog.sources import Sources

_POST_HEADER = struct.Struct("<IIBHH")
_LOAD_FIELDS_BYTES = 13
_TOKEN = re.compile(
    r"""
      /\*M?!\d* | /\*.*?\*/ | (?:--\s|\#)[^\n]*     # comments, save that /*! ... */ is run
    | '(?:[^'\\]++|\\.)*+'                          # strings
    | ( `(?:[^`]|``)*+` | "(?:[^"\\]++|\\.)*+" | [\w$]+ | [.,(] )
    """,
    re.VERBOSE | re.DOTALL,
)
# A stored function that writes is logged as a SELECT.
_WRITES = ("insert", "update", "delete", "replace", "load", "select", "do", "call", "with")
_MODIFIERS = ("if", "not", "exists", "online", "ignore", "table", "tables", "database", "schema")
_MOVES_ROWS = re.compile(
    r"\b(?:(?:drop|truncate|exchange|convert|discard|import) (?:partition|tablespace)|convert table)\b"
    r"|^alter (?:online )?ignore"
)

Table = tuple[str, str]


@dataclass(frozen=True)
class Effect:
    reason: str
    table: Table | None
    """None if any table may be affected."""
    hides_rows: bool = True


class Statement:
    def __init__(self, record: Record) -> None:
        _, self.seconds, database_bytes, _, status_bytes = _POST_HEADER.unpack_from(record.body)
        start = _POST_HEADER.size + status_bytes + _LOAD_FIELDS_BYTES * (record.kind == Kind.LOAD_QUERY)
        self._database = record.body[start : start + database_bytes].decode(errors="replace")
        self.text = record.body[start + database_bytes + 1 :].decode(errors="replace")

    def effects(self, sources: Sources) -> list[Effect]:
        """Reasons never quote a write, whose values may be anyone's."""
        tokens = [token for token in _TOKEN.findall(self.text) if token]
        if [token.lower() for token in tokens[:2]] == ["set", "statement"]:
            tokens = tokens[[token.lower() for token in tokens].index("for") + 1 :]
        words = [token.lower() for token in tokens]
        named = list(self._tables(tokens[1:]))
        followed = [table for table in dict.fromkeys(named) if sources.find(*table)]
        match words:
            case [verb, *_] if verb in _WRITES:
                reason = "a write was logged as a statement. Keep binlog_format = ROW in every session"
                # Through a trigger, view or function it may reach tables that it does not name.
                nearby = any(sources.in_database(database) for database, _ in named)
                return [Effect(reason, table) for table in followed] or [Effect(reason, None)] * nearby
            case ["truncate", *_]:
                return [Effect("TRUNCATE emptied the table", table) for table in followed]
            case ["drop", "table" | "tables", *_]:
                return [Effect("the table was dropped", table) for table in followed]
            case ["create", "or", "replace", "table", *_]:
                return [Effect("the table was replaced", table) for table in named[2:3] if table in followed]
            case ["drop", "database" | "schema", *_] | ["create", "or", "replace", "database" | "schema", *_]:
                database = named[-1 if words[0] == "drop" else 2][1]
                reason = "its database was dropped"
                return [Effect(reason, (database, table)) for table in sources.in_database(database)]
            case ["rename", "table" | "tables", *_]:
                return [_renaming(table, named) for table in followed]
            case ["alter", *_] if "table" in words[1:4] and followed:
                return self._alteration(words, named[0], followed, sources)
        return []

    def _tables(self, tokens: list[str]) -> Iterator[Table]:
        """Every name, read as if it were a table's."""
        for index, token in enumerate(tokens):
            if token in ".,(" or token.lower() in _MODIFIERS or tokens[index + 1 : index + 2] == ["."]:
                continue
            is_qualified = index >= 2 and tokens[index - 1] == "."
            yield _unquote(tokens[index - 2]) if is_qualified else self._database, _unquote(token)

    def _alteration(
        self, words: list[str], altered: Table, followed: list[Table], sources: Sources
    ) -> list[Effect]:
        pairs = pairwise(words)
        renames = any(word == "rename" and what not in ("column", "index", "key") for word, what in pairs)
        if renames or _MOVES_ROWS.search(" ".join(words)):
            return [Effect("ALTER TABLE moved or removed rows", table) for table in followed]
        optional = sources.optional.get(sources.find(*altered) or "", set())
        if any(_fills_in(clause, optional) for clause in " ".join(words).split(" add ")[1:]):
            return [Effect("ALTER TABLE gave every row a value in a column that the mapping reads", altered)]
        note = (
            f"{self.text[:300]} (if this changed values that the mapping reads, run `adindex audit --repair`)"
        )
        return [Effect(note, altered, hides_rows=False)] if altered in followed else []


def _fills_in(addition: str, columns: set[str]) -> bool:
    name, _, definition = addition.removeprefix("column ").removeprefix("if not exists ").partition(" ")
    has_value = re.search(r"\b(default(?! null)|not null|as)\b", definition)
    return bool(has_value) and _unquote(name) in columns


def _renaming(table: Table, named: list[Table]) -> Effect:
    """gh-ost and pt-online-schema-change swap in a copy that has the same rows."""
    names = [name.lower() for _, name in named if name.lower() != "to"]
    name = table[1].lower()
    moves = dict(zip(names[1::2], names[::2], strict=False))
    if re.fullmatch(rf"_+{re.escape(name)}_(gho|new)", moves.get(name, "")):
        return Effect(f"{'.'.join(table)} was swapped for its altered copy", table, hides_rows=False)
    return Effect("the table was renamed, or another took its name", table)


def _unquote(token: str) -> str:
    return token[1:-1].replace("``", "`") if token[0] in '`"' else token
