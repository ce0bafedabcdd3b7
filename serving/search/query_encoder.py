"""Encodes a query's forms for the kernel."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from adindex.core.errors import InputError
from adindex.core.index.index import Index
from adindex.core.index.jit.precompile import precompile
from adindex.core.text.limits import count_words
from adindex.core.text.query import own_stems
from adindex.core.text.reader import LONGEST_CACHED_PIECE, MAX_CACHED_PIECES, TextReader, Word
from adindex.core.text.synonyms import synonyms_of
from adindex.serving.protocol.messages import MAX_QUERY_WORDS
from adindex.serving.search.kernel.lattice import END_OF_STRING, FORM, NEXT_WORD, STRETCH, SYNONYMS
from adindex.serving.search.kernel.plain_query import encode_plain_query, letter_pairs

_END, _FORM, _NEXT_WORD, _SYNONYMS = (bytes([each]) for each in (END_OF_STRING, FORM, NEXT_WORD, SYNONYMS))
_pack_stretch = struct.Struct(">BHHB").pack
# These three stand for their markers until the text is encoded, since no word holds them.
_MARKERS = bytes.maketrans(b"\1\2\3", _FORM + _END + _NEXT_WORD)
_is_optional = attrgetter("optional")


class _Pieces(dict[str, tuple[bytes, tuple[Word, ...], bool]]):
    """For text with no space: its encoded forms, its words, and whether any of them must be matched."""

    def __init__(self, reader: TextReader) -> None:
        self._reader = reader

    def __missing__(self, piece: str) -> tuple[bytes, tuple[Word, ...], bool]:
        words = tuple(self._reader.words_of_piece(piece))
        read = _encode_words(self._reader, words), words, not all(map(_is_optional, words))
        if len(self) >= MAX_CACHED_PIECES:
            self.clear()
        if len(piece) <= LONGEST_CACHED_PIECE:
            self[piece] = read
        return read


class QueryEncoder:
    def __init__(self, index: Index) -> None:
        self._reader = reader = index.reader
        self._arrays, self._address = index.arrays, index.arrays.address
        self._synonyms = synonyms_of(reader.rules) or None
        self._pieces = _Pieces(reader)
        self._encode_plain = precompile(encode_plain_query)
        self._stem = lru_cache(MAX_CACHED_PIECES)(reader.stem)
        self._find_ignored = dict.fromkeys(reader.ignored, True).get
        self._may_be_plain = reader.changed_endings is not None and not self._synonyms
        self._arrays.reserve("request", 1)
        self._arrays["request"]["optional_words"] = len(reader.optional_stems)
        self._arrays.replace("letter_pairs", letter_pairs(reader.changed_endings or (), reader.ignored))

    def encode(self, query: str) -> bytes:
        return (
            self._may_be_plain and self._encode_plain(self._address, query, self._stem, self._find_ignored)
        ) or self.encode_any(query)

    def encode_any(self, query: str) -> bytes:
        words: list[Word] = []
        parts, any_required = [], False
        for piece in query.split():
            encoded, own, is_required = self._pieces[piece]
            parts.append(encoded)
            words += own
            any_required = any_required or is_required
        if len(words) > MAX_QUERY_WORDS and (count := count_words(query)) > MAX_QUERY_WORDS:
            raise InputError(f"The query has {count:g} words; the limit is {MAX_QUERY_WORDS}.")
        if not any_required:
            words = self._reader.words(query)
            parts = [_encode_words(self._reader, words)]
        for start, end, stem in self._reader.joins(words) if len(words) > 1 else ():
            parts += (_pack_stretch(STRETCH, start, end, FORM), stem.encode(), _END)
        if self._synonyms:
            parts.append(_SYNONYMS)
            for start, end, stems in self._synonyms.forms(words):
                parts += (_pack_stretch(STRETCH, start, end, FORM), _END.join(map(str.encode, stems)), _END)
        return b"".join(parts)


def _encode_words(reader: TextReader, words: Iterable[Word]) -> bytes:
    text = ""
    for word in words:
        forms = "\2\1".join(map("\2".join, own_stems(word) + reader.partings(word)))
        text += f"\3\1{forms}\2"
    # A form of no stems has nothing to end.
    return text.replace("\1\2", "\1").encode().translate(_MARKERS)
