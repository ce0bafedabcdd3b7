"""Tantivy through its Python binding: one segment, sorted by rank, with no positions and nothing stored.

It cannot collapse, so a lookup asks for a few documents for each ad, and for more if they fall short.
"""

from pathlib import Path
from typing import Any

from adindex.stack.programs import MissingProgramError
from benchmarks.measuring import seconds_of
from benchmarks.peers.documents import TERM_FIELDS, Hit, filters

try:
    import tantivy
except ImportError:
    tantivy = None

# Enough for one segment. One thread indexes while this one parses.
_HEAP_BYTES = 3_000_000_000
_DOCUMENTS_PER_AD = 4


class Tantivy:
    name = "Tantivy"

    def __init__(self, folder: Path) -> None:
        if tantivy is None:
            raise MissingProgramError("Tantivy is not installed. Install it: pip install '.[bench]'")
        self.folder = folder
        builder = tantivy.SchemaBuilder()
        for field in TERM_FIELDS:
            builder.add_text_field(field, tokenizer_name="raw", index_option="basic")
        for field in ("rank", *Hit._fields):
            builder.add_unsigned_field(field, fast=True)
        self._schema = builder.build()

    def build(self, documents: Path) -> None:
        self.folder.mkdir()
        index = tantivy.Index(self._schema, str(self.folder), sort_by_field="rank")
        self.build_seconds = seconds_of(_add_all, index, documents)
        index.reload()
        self._searcher = index.searcher()
        self.documents, self.segments = self._searcher.num_docs, self._searcher.num_segments

    def lookup(self, query: str | None = None, *, user: dict[str, Any], limit: int) -> list[Hit]:
        needed, barred = filters(query, user)
        clauses = [(tantivy.Occur.Must, self._any_of(field, terms)) for field, terms in needed.items()]
        clauses.append((tantivy.Occur.MustNot, self._any_of("barred", barred)))
        best = self._best_of_each_ad(tantivy.Query.boolean_query(clauses), limit)
        columns = [self._searcher.fast_field_values(field, best) for field in Hit._fields]
        return [Hit(*values) for values in zip(*columns, strict=True)]

    def _any_of(self, field: str, terms: list[str]) -> "tantivy.Query":
        # A term_set_query would read every posting of `*` into a bitset, where a union skips ahead.
        queries = (tantivy.Query.term_query(self._schema, field, term, "basic") for term in terms)
        return tantivy.Query.boolean_query([(tantivy.Occur.Should, query) for query in queries])

    def _best_of_each_ad(self, query: "tantivy.Query", limit: int) -> list["tantivy.DocAddress"]:
        wanted = limit * _DOCUMENTS_PER_AD
        while True:
            found = self._searcher.search(
                query, wanted, count=False, order_by_field="rank", order=tantivy.Order.Asc
            )
            addresses = [address for _, address in found.hits]
            best = {}
            for ad_id, address in zip(
                self._searcher.fast_field_values("ad_id", addresses), addresses, strict=True
            ):
                best.setdefault(ad_id, address)
            if len(best) >= limit or len(addresses) < wanted:
                return list(best.values())[:limit]
            wanted *= _DOCUMENTS_PER_AD


def _add_all(index: "tantivy.Index", documents: Path) -> None:
    writer = index.writer(_HEAP_BYTES, num_threads=1)
    with documents.open() as lines:
        for line in lines:
            writer.add_json(line)
    writer.commit()
    writer.wait_merging_threads()
