"""Expressions as DuckDB's own parser sees them."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any, ClassVar

import pyarrow as pa

from adindex.core.errors import InputError
from adindex.importer.database import Connection, connect, literal

Node = dict[str, Any]

_ONE_ROW_CLASSES = {
    *("BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"),
    *("FUNCTION", "LAMBDA", "OPERATOR", "TYPE"),
}
# DuckDB itself refuses functions such as random() inside TRY. These hold still within one query only.
_CLOCK_WORDS = re.compile("current_(date|time|timestamp)|localtime(stamp)?")
_VOLATILE = re.compile(
    r"now|today|ago|(get_)?current_\w+|transaction_timestamp|txid_current|getvariable|getenv|version"
)


def children(node: Node) -> Iterator[Node]:
    """The expressions right below a node, whatever fields its class keeps them in."""
    waiting: list[Any] = list(node.values())
    while waiting:
        part = waiting.pop(0)
        if isinstance(part, dict) and "class" in part:
            yield part
        elif isinstance(part, dict | list):
            waiting += part.values() if isinstance(part, dict) else part


def descendants(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from descendants(child)


def arguments(node: Node) -> list[Node]:
    return [argument["expression"] for argument in node["arguments"]]


def function_name(node: Node) -> str | None:
    return str(node["function_name"]).lower() if node["class"] == "FUNCTION" else None


def literal_kind(node: Node) -> str | None:
    return str(node["literal"]["kind"]) if node["class"] == "CONSTANT" else None


def replace_node(node: Node, other: Node) -> None:
    """Changes a node in place, so that its parent need not be known."""
    replacement = dict(other)
    node.clear()
    node.update(replacement)


class Sql:
    """Parses, prints and runs expressions, in a database of its own that starts when first needed."""

    # Shared by all, since DuckDB lists every function that it has to find one.
    _overloads: ClassVar[dict[str, list[list[str]]]] = {}

    def __init__(self) -> None:
        self._lookups = count()

    @cached_property
    def connection(self) -> Connection:
        return connect(threads=1, enable_external_access=False)

    def parse(self, text: str) -> Node:
        """One expression that depends on nothing but its row."""
        tree = self._serialize(text)
        if tree.get("error"):
            raise InputError(f"it is not an expression: {tree['error_message'].splitlines()[0]}.")
        selected = tree["statements"][0]["node"].get("select_list") or [{}]
        if tree != self._statement(selected[0]) or selected[0].get("alias"):
            raise InputError(
                'it is not one expression. Put a column\'s name in "double quotes" if it has spaces.'
            )
        node: Node = selected[0]
        for part in descendants(node):
            _check_row_local(part)
        return node

    def template(self, text: str, **parts: Node) -> Node:
        """An expression of ours, with the given nodes in place of the columns of those names."""
        node: Node = self._serialize(text)["statements"][0]["node"]["select_list"][0]
        for part in list(descendants(node)):
            if part["class"] == "COLUMN_REF" and part["column_names"][0] in parts:
                replace_node(part, json.loads(json.dumps(parts[part["column_names"][0]])))
        return node

    def text_of(self, node: Node) -> str:
        return self._call("json_deserialize_sql", json.dumps(self._statement(node))).removeprefix("SELECT ")

    def define_lookup(self, values: dict[str, str]) -> str:
        """The name of a new function that gives a key's value, or null."""

        def look_up(keys: pa.Array) -> pa.Array:
            return pa.array(map(values.get, keys.to_pylist()), pa.string())

        name = f"dimension_{next(self._lookups)}"
        options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
        text = self.connection.type("VARCHAR")
        self.connection.create_function(name, look_up, [text], text, **options)
        return name

    def parameter_types(self, function: str, count: int) -> list[set[str]]:
        """For each argument, the types that the function takes there."""
        if not self._overloads.get(function):
            found = self.connection.sql(
                "SELECT parameter_types FROM duckdb_functions() "
                f"WHERE function_type = 'scalar' AND function_name = {literal(function)}"
            )
            self._overloads[function] = [types for (types,) in found.fetchall()]
        fitting = [types for types in self._overloads[function] if len(types) == count]
        return [{types[place] for types in fitting} for place in range(count)]

    def _statement(self, node: Node) -> Node:
        statement = self._empty_statement["statements"][0]
        selecting = {**statement, "node": {**statement["node"], "select_list": [node]}}
        return {**self._empty_statement, "statements": [selecting]}

    @cached_property
    def _empty_statement(self) -> Node:
        return self._serialize("1")

    def _serialize(self, text: str) -> Node:
        tree: Node = json.loads(self._call("json_serialize_sql", f"SELECT {text}"))
        return tree

    def _call(self, function: str, argument: str) -> str:
        return str(self.connection.sql(f"SELECT {function}({literal(argument)})").fetchall()[0][0])


def _check_row_local(node: Node) -> None:
    if node["class"] not in _ONE_ROW_CLASSES:
        what = node["class"].lower().replace("_", " ")
        raise InputError(f"it holds a {what}, and an expression sees one row only. Do that in the warehouse.")
    name = function_name(node)
    if name is None:
        name = node.get("column_names", [""])[0].lower()
        volatile = bool(_CLOCK_WORDS.fullmatch(name))
    else:
        volatile = bool(_VOLATILE.fullmatch(name)) or (name == "age" and len(node["arguments"]) == 1)
    if volatile:
        raise InputError(
            f"{name} changes while the row does not, so builds and changes would disagree. "
            "For dates, map starts_at and ends_at."
        )
