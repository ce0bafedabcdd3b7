"""Many items' texts, read at once, have the terms that each has alone."""

import random

import pyarrow as pa
import pytest

from adindex.core.config.tables import TextRules
from adindex.core.index.write.item_terms import item_terms
from adindex.core.text.coverage import Coverage
from adindex.core.text.reader import TextReader

WORDS = """
    a b s e ie on ons the with for of cart bar stool dress dresses mice men shelves uses boxes TV Vans 4 10oz
    mp3s c++ s24+case u.s.a. - é l'été d' häuser der 上 海 的 上海 서울에서 は ไทย
"""
PARTS = WORDS.split() + ["x" * size for size in (21, 23, 24, 25, 47, 48)]
GAPS = [*" " * 12, "", "-", ", ", "\t", "\n", "\x1f", "\xa0", "\u3000"]
RULES = {
    "default": TextRules(),
    "no plurals": TextRules(plurals=False),
    "protected words": TextRules(protected_words=("vans", "on", "carton", "barstool")),
    "ignored words": TextRules(ignored_words=("a", "boxes", "stool", "é", "的")),
    "German": TextRules(language="de"),
    "French": TextRules(language="fr"),
    "synonyms": TextRules(synonyms=(("bar stool", "cart"),)),
}


def assert_same_terms(rules, texts):
    reader, found = TextReader(rules), [set() for _ in texts]
    rows, terms = item_terms(reader, pa.array(texts))
    for row, term in zip(rows, terms.to_pylist(), strict=True):
        found[row].add(term)
    for text, own in zip(texts, found, strict=True):
        assert own == Coverage(reader).item_terms(text), text


@pytest.mark.parametrize("name", RULES)
def test_random_texts(name):
    rng = random.Random(1)
    texts = [
        "".join(rng.choice(PARTS) + rng.choice(GAPS) for _ in range(rng.randrange(7))) for _ in range(3_000)
    ]
    assert_same_terms(RULES[name], texts)


@pytest.mark.parametrize("last", ["", "-", "the", "a b", "cart", "bar stool", "上"])
def test_texts_with_hardly_any_words(last):
    assert_same_terms(TextRules(), ["-"] * 200 + [last])
