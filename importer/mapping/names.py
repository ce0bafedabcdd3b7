"""Finds columns and source tables under the ways that people and tools spell their names."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from adindex.core.config.tables import Block
from adindex.core.errors import InputError

DEFAULT_SCHEMA = "public"

_WORKING_COPY = re.compile(r"_.+_(gho|ghc|del|new|old)")


def folded(name: str) -> str:
    return name.strip().casefold()


@lru_cache(4_096)
def _without_separators(name: str) -> str:
    # A leading underscore stays: `_id` is some tool's own column, and not `id`.
    return re.sub(r"(?<=.)[\s_.-]+", "", folded(name))


def matching(name: str, names: Iterable[str]) -> list[str]:
    """The closest matches: as written, else in any letter case, else with any separators."""
    candidates = list(names)
    if name in candidates:
        return [name]
    for simplified in (folded, _without_separators):
        if found := [each for each in candidates if simplified(each) == simplified(name)]:
            return found
    return []


def find_column(name: str, names: Iterable[str]) -> str | None:
    found = matching(name, names)
    if len(found) > 1:
        raise InputError(f"`{name}` could be `{found[0]}` or `{found[1]}`. Name one of them exactly.")
    return found[0] if found else None


def source_names(table: str, block: Block) -> list[str]:
    if block.source is None:
        return [table]
    return [block.source] if isinstance(block.source, str) else block.source


def is_pattern(name: str) -> bool:
    return any(wildcard in name for wildcard in "*?[")


def fits(pattern: str, name: str) -> bool:
    """In any letter case. No pattern takes in the working copies of gh-ost or pt-online-schema-change."""
    pattern, name = pattern.casefold(), name.casefold()
    if pattern == name or not is_pattern(pattern):
        return pattern == name
    return fnmatchcase(name, pattern) and not _WORKING_COPY.fullmatch(name)


def reads(table: str, block: Block, database: str | None, source_table: str) -> bool:
    """A database or a schema counts only where both sides give one."""
    for name in source_names(table, block):
        place, _, bare = name.rpartition(".")
        if name.casefold() == source_table.casefold() and place:
            return True
        if fits(bare, source_table) and (
            not database or _is_in(place, database, block.snapshot == "postgres")
        ):
            return True
    return False


def _is_in(named: str, place: str, from_postgres: bool) -> bool:
    """`place` is a database, a schema, or `database.schema`."""
    database, _, schema = place.rpartition(".")
    if not named:
        return not from_postgres or schema == DEFAULT_SCHEMA
    named_database, _, last = named.rpartition(".")
    if named_database:
        return fits(last, schema) and (not database or fits(named_database, database))
    # A snapshot from PostgreSQL takes the one name for a schema, and its changes must agree.
    is_database = bool(database) and not from_postgres and schema == DEFAULT_SCHEMA and fits(named, database)
    return fits(named, schema) or is_database
