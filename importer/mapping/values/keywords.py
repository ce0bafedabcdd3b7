"""Keywords and negatives: their match types, their notation, and the limits on their text."""

import re
import string
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.errors import InputError
from adindex.core.model.rows import FEW_ROWS
from adindex.core.model.tables import MATCH_TYPES, MAX_KEYWORD_CHARACTERS, MAX_KEYWORD_WORDS
from adindex.core.text.limits import count_words
from adindex.importer.mapping.values.column import (
    NO_TEXT,
    Column,
    constant,
    fault_where,
    first_fault,
    made_of,
    matches,
    only_where,
    read_column,
)
from adindex.importer.mapping.values.column_parsers import read_choice, read_text
from adindex.importer.mapping.values.source_types import TypeFamily

_SPELLED = re.compile(r"(?P<negative>(campaign|adgroup)?negative)?(?P<type>exact|phrase|broad)(match)?")
_NO_WORDS = "has no words"
_ENCLOSED = {"exact": re.compile(r"\[([^\[\]]*)\]"), "phrase": re.compile('["“„]([^"“”]*)["”“]')}
_PLUS = re.compile(r"(?<!\S)\+(?=[^\W\d])")
_PLUS_BEFORE_ANY_WORD = re.compile(r"(?<!\S)\+(?=\w)")
_MINUS = re.compile(r'-(?=[^\W\d]|[\["“„+])')

# Text of these shapes has no notation, has a word, and cannot reach a limit however it is read.
_LETTERS = "a-zA-Z0-9À-ÖØ-öø-ľα-ωа-яА-Яก-ฮぁ-ゖァ-ヺ一-鿕가-힣"
_PLAIN = f"[{_LETTERS}][{_LETTERS} .,&'/ー-]*"
_PLAIN_UP_TO = 32
_ASCII_LETTERS_AND_SPACE = f"{string.ascii_letters}{string.digits} ".encode()
_ASCII_WORDS = f"[a-zA-Z0-9]+(?:[ .&'/-][a-zA-Z0-9]+){{0,{MAX_KEYWORD_WORDS - 1}}}"
_is_ascii_words = re.compile(_ASCII_WORDS).fullmatch


class Keywords(NamedTuple):
    texts: Column
    match_types: Column
    wordless: pa.Array
    """True for text that can match nothing."""


def read_keywords(texts: Column, stated: Column, default: str | None, negative: bool) -> Keywords:
    """Takes the notation off the text, and checks what is left. A term's text is opaque."""
    if len(texts.values) < FEW_ROWS and _are_plain(texts.values.to_pylist(), stated.values.to_pylist()):
        return Keywords(texts, stated, constant(False, pa.bool_(), len(texts.values)))
    is_term = pc.equal(stated.values.fill_null(default or ""), "term")
    worded = only_where(pc.invert(is_term), texts.values)
    read = partial(_read_words, negative=negative)
    bare, faults = read_column(worded, read, pa.string(), _plainly_fine).labelled("text: ")

    match_types, conflicts = stated.values, None
    if (rewritten := pc.not_equal(bare, worded)).true_count:
        notation = partial(_match_type_shown, negative=negative)
        implied = read_column(pc.if_else(rewritten, worded, NO_TEXT), notation, pa.string()).values
        words = ('text: "', worded, '" is written as ', implied, ", but match_type is ", match_types, "")
        conflicts = fault_where(pc.not_equal(implied, match_types), pc.binary_join_element_wise(*words))
        match_types = pc.coalesce(match_types, implied)
    if default:
        match_types = match_types.fill_null(default)

    too_long = None
    if is_term.true_count:
        terms = pc.if_else(is_term, texts.values, NO_TEXT)
        too_long = read_column(terms, _within_length, pa.string(), _short).labelled("text: ").faults
        bare = pc.coalesce(bare, terms)

    wordless = texts.values.is_null()
    if texts.faults is not None:
        wordless = pc.and_(wordless, texts.faults.is_null())
    if faults is not None:
        wordless = pc.or_(wordless, pc.ends_with(faults, _NO_WORDS).fill_null(False))
    return Keywords(
        Column(bare, first_fault([texts.faults, faults, too_long, conflicts])),
        Column(match_types, stated.faults),
        wordless,
    )


def read_match_types(texts: pa.Array, family: TypeFamily, negative: bool) -> Column:
    """Takes ad platforms' spellings too: `Broad match`, `negativeExact`, `CAMPAIGN_NEGATIVE_PHRASE`."""
    return read_column(texts, partial(_read_match_type, family=family, negative=negative), pa.string())


def _are_plain(texts: list[str | None], match_types: list[str | None]) -> bool:
    """Whether they are fine as they are."""
    return all(match_types) and all(
        text and len(text) <= MAX_KEYWORD_CHARACTERS and _is_ascii_words(text) for text in texts
    )


def _read_match_type(text: str, family: TypeFamily, negative: bool) -> str | None:
    text = read_text(text, family) or ""
    found = _SPELLED.fullmatch(re.sub(r"[\s_-]", "", text.lower()))
    if found and found["negative"] and not negative:
        raise InputError("is a negative's; leave the row out with `where`, and map it to negative_keywords")
    return found["type"] if found else read_choice(text, MATCH_TYPES)


def _short(texts: pa.Array) -> pa.Array:
    return only_where(pc.less_equal(pc.utf8_length(texts), MAX_KEYWORD_CHARACTERS), texts)


def _plainly_fine(texts: pa.Array) -> pa.Array:
    # Most are plain in a way that needs no pattern.
    is_plain = made_of(texts, _ASCII_LETTERS_AND_SPACE)
    starts_with_word = pc.greater_equal(texts, "0")
    is_plain = pc.and_(
        pc.and_(is_plain, starts_with_word), pc.less_equal(pc.binary_length(texts), _PLAIN_UP_TO)
    )
    if not is_plain.false_count:
        return texts
    others = texts.filter(is_other := pc.invert(is_plain))
    is_fine = pc.or_(_fits(others, _PLAIN, _PLAIN_UP_TO), _fits(others, _ASCII_WORDS, MAX_KEYWORD_CHARACTERS))
    return only_where(pc.replace_with_mask(is_plain, is_other, is_fine), texts)


def _fits(texts: pa.Array, pattern: str, limit: int) -> pa.Array:
    return pc.and_(pc.less_equal(pc.utf8_length(texts), limit), matches(texts, pattern))


def _split_notation(text: str, negative: bool) -> tuple[str, str | None]:
    """The bare text, and the match type that its notation gives. `+44` and `-5` are just numbers."""
    bare = text.strip()
    if _MINUS.match(bare):
        if not negative:
            raise InputError(
                "is written as a negative; leave it out with `where`, and map it to negative_keywords"
            )
        text = bare = bare[1:]
    for match_type, pattern in _ENCLOSED.items():
        if found := pattern.fullmatch(bare):
            return found[1].strip(), match_type
    if _PLUS.search(bare):
        return _PLUS_BEFORE_ANY_WORD.sub("", bare), "broad"
    return text, None


def _match_type_shown(text: str, negative: bool) -> str | None:
    return _split_notation(text, negative)[1]


def _within_length(text: str) -> str:
    if len(text) > MAX_KEYWORD_CHARACTERS:
        raise InputError(f"has more than {MAX_KEYWORD_CHARACTERS} characters")
    return text


def _read_words(text: str, negative: bool) -> str:
    if len(text) <= MAX_KEYWORD_CHARACTERS and _is_ascii_words(text):
        return text
    bare, _ = _split_notation(text, negative)
    words = count_words(_within_length(bare))
    if not words:
        raise InputError(_NO_WORDS)
    if words > MAX_KEYWORD_WORDS:
        raise InputError(f"has more than {MAX_KEYWORD_WORDS} words")
    return bare
