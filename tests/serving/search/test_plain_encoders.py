"""The compiled encoders of plain queries and users say what the general ones say, or else decline."""

import random
import re
import sys

import pytest

from adindex.core.config.tables import Mapping, TextRules
from adindex.core.errors import InputError
from adindex.core.index.index import Index
from adindex.core.index.jit.precompile import precompile
from adindex.serving.search.kernel.plain_user import encode_plain_user
from adindex.serving.search.query_encoder import QueryEncoder
from adindex.serving.search.request_encoder import encode_any_user, encode_user

PARTS = """
    a b c s x e ie oe in on ons an the with for to of cart bar stool dress dresses mice men shelves his
    uses house boxes cacti news glasses cat cats shoe TV Vans 4 - é
"""
RULES = {
    "default": TextRules(),
    "no plurals": TextRules(plurals=False),
    "protected words": TextRules(protected_words=("vans", "on", "x", "cart")),
    "ignored words": TextRules(ignored_words=("a", "cats", "stool", "é")),
    "German, no plurals": TextRules(language="de", plurals=False),
}


def encoder_of(rules):
    return QueryEncoder(Index.empty(Mapping({}, rules, None)))


def forms_of(encoded):
    """Each form with the stretch of words that it stands for, in any order."""
    forms, words, stretch = [], 0, None
    for token in re.findall(rb"(?s)\xfa|\xfc....|\xfb[^\xfa-\xfd]*|.", encoded):
        if token == b"\xfa":
            stretch, words = (words, words + 1), words + 1
        elif token[0] == 0xFC:
            stretch = int.from_bytes(token[1:3]), int.from_bytes(token[3:])
        else:
            forms.append((stretch, token))
    return words, sorted(forms)


@pytest.mark.parametrize("name", RULES)
def test_a_plain_query_has_the_forms_of_any_query(name):
    rng, encoder = random.Random(1), encoder_of(RULES[name])
    general, declined = encoder.encode_any, []
    encoder.encode_any = lambda query: declined.append(query) or general(query)
    for _ in range(2_000):
        parts = rng.choices(PARTS.split(), k=rng.choice([1, 2, 3, 5, 8, 20]))
        query = "".join(part + rng.choice(["", "", " ", "  "]) for part in parts)
        assert forms_of(encoder.encode(query)) == forms_of(general(query)), query
    assert 200 < len(declined) < 1_200


@pytest.mark.parametrize(
    "query",
    [
        " ",
        *(f"{'on' * 12} {'x' * size}" for size in (24, 25)),
        *("x" * size for size in (48, 49)),
        "on" * 24,
        " ".join(["mice" * 6] * 5),
        " ".join(["xy"] * 43),
        " ".join(["xy"] * 64),
    ],
    ids=range(9),
)
def test_a_query_at_a_limit_has_them_too(query):
    encoder = encoder_of(TextRules())
    assert forms_of(encoder.encode(query)) == forms_of(encoder.encode_any(query))


def test_an_error_of_the_stemmer_reaches_the_caller():
    index = Index.empty(Mapping({}, TextRules(), None))
    index.reader.stem = lambda word: 1 / 0
    with pytest.raises(ZeroDivisionError):
        QueryEncoder(index).encode("dresses")


PLAIN = ["Leeds", "728x90", "007", "0", "nan", "@[`{Z", "a\0", "9" * 15, 0, 1, 31, 10**15 - 1, True, False]
OTHER = ["", " 5", "1e3", "E", "-4", "2.5", "9" * 16, "Köln", "a\ud800", "x" * 5_000, -4, 10**20, 2.0, None]


@pytest.mark.parametrize("values", [PLAIN, OTHER], ids=["plain", "other"])
def test_a_plain_user_is_encoded_as_any_user(values):
    for value in values:
        for user in ({"Age": value}, {"": [], "n" * 200: ["x", value], "b": "y"}):
            assert precompile(encode_plain_user)(user) == (
                encode_any_user(user) if values is PLAIN else None
            ), value


def test_users_of_every_size_are_encoded_whole():
    for size in range(4_070, 4_100):
        user = {"a": "x" * size}
        assert encode_user(user) == encode_any_user(user)
    assert encode_user({"Größe": 1}) == encode_any_user({"grösse": 1})
    with pytest.raises(InputError, match="the limit is 200"):
        encode_user({"n" * 201: []})


def test_encoding_keeps_no_reference():
    index, stem, value = Index.empty(Mapping({}, TextRules(), None)), "x" * 3, str(10**6)
    index.reader.stem = lambda word: stem
    encoder, user = QueryEncoder(index), {value: value}
    encoder.encode("dresses")
    before = sys.getrefcount(stem), sys.getrefcount(value)
    assert stem.encode() in encoder.encode("dresses")
    assert value.encode() in precompile(encode_plain_user)(user)
    assert (sys.getrefcount(stem), sys.getrefcount(value)) == before
