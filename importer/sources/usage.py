"""What a block's mapping does with each source column, as far as reading files needs to know."""

import re
from dataclasses import dataclass

from adindex.core.config.tables import Block
from adindex.core.model import TABLES

_NUMERIC_TYPE = re.compile(r"dec|numeric|double|float|real|\w*int", re.IGNORECASE)
_TEXT_TYPE = re.compile(r"varchar|char|text|string", re.IGNORECASE)


@dataclass(frozen=True)
class Usage:
    table: str
    block: Block

    def reads(self, column: str) -> bool:
        block = self.block
        others = [block.where or "", block.latest_by or "", *block.payload]
        return self._feeds(column) or any(_mentions(expression, column) for expression in others)

    def needs(self, column: str) -> bool:
        return self.reads(column) and column.lower() not in map(str.lower, self.block.optional)

    def is_number(self, column: str) -> bool:
        if declared := self._declared_type(column):
            return bool(_NUMERIC_TYPE.match(declared))
        return self._feeds(column, "money", "number") and not self._feeds(column, "id")

    def keeps_spelling(self, column: str) -> bool:
        """Ids and words stay as written, however much they look like a date or a price."""
        if declared := self._declared_type(column):
            return bool(_TEXT_TYPE.match(declared))
        verbatim = self._feeds(column, "id", "text") and not self._feeds(column, "start", "end")
        return verbatim and not self.is_number(column)

    def _declared_type(self, column: str) -> str | None:
        return {name.lower(): kind for name, kind in self.block.types.items()}.get(column.lower())

    def _feeds(self, column: str, *kinds: str) -> bool:
        expressions = {name.lower(): expression for name, expression in self.block.columns.items()}
        return any(
            _mentions(expressions.get(target.name, target.name), column)
            for target in TABLES[self.table].columns
            if not kinds or target.kind in kinds
        )


def _mentions(expression: str, column: str) -> bool:
    without_strings = re.sub(r"""("[^"]*")|'[^']*'""", r"\1 ", expression)
    return bool(re.search(rf"(?<!\w){re.escape(column)}(?![\w(])", without_strings, re.IGNORECASE))
