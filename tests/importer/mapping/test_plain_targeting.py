import json
import random
import string

import pyarrow as pa

from adindex.core.errors import InputError
from adindex.core.model.targeting import canonical_targeting
from adindex.importer.mapping.values.plain_targeting import plain_rules

NAMES = ["age", "city", "City", "in", "", "a:b", "a", "a]", "{,}", "İl", "\\u0041"]
OPERATORS = ["in", "not_in", "min", "max"] * 4 + ["IN", "near"]
TEXTS = ['"de"', '"DE"', '"fr"', '""', '" 3"'] * 6 + ['"1:2"', '"É"', '"\t"', "1", "null", "true"]
TEXTS += ['"d"', '"d!"', '"[,"', '"1"', "0", "-0", "-7", "10", "01", "1.0", "9" * 15]
NUMBERS = ["0", "-0", "-0.0", "18", "2.5", "1E2", "9007199254740993", "9" * 25, "1e999", '"3"', "NaN", "null"]
NUMBERS += ["0", "18", "-5", "120", "9" * 15] * 3


def outcome(read, text):
    try:
        return read(text)
    except InputError as error:
        return f"refused: {error}"


def test_the_quick_reader_gives_what_the_general_one_does():
    chance = random.Random(1)

    def some(make):
        return ", ".join(make() for _ in range(chance.choice([0, 1, 1, 1, 1, 2, 2, 3])))

    def values():
        return f"[{some(lambda: chance.choice(TEXTS))}]" if chance.random() < 0.95 else chance.choice(TEXTS)

    def operator():
        name = chance.choice(OPERATORS)
        return f'"{name}": {chance.choice(NUMBERS) if name in ("min", "max") else values()}'

    def condition():
        return f'"{chance.choice(NAMES)}":' + (values() if chance.random() < 0.5 else f"{{{some(operator)}}}")

    def alternative():
        return f"{{{some(condition)}}}"

    texts = [alternative() if chance.random() < 0.7 else f"[{some(alternative)}]" for _ in range(10_000)]
    texts += [text.replace(" ", "") for text in texts[:1_000]]
    texts += [text.replace(",", "\n,\t").replace("[", "[ ") for text in texts[:1_000]]
    texts += [text[: (cut := chance.randrange(len(text)))] + text[cut + 1 :] for text in texts[:3_000]]
    read = plain_rules(pa.array([None, *texts])[1:]).to_pylist()
    for text, rule in zip(texts, read, strict=True):
        assert rule is None or rule == outcome(canonical_targeting, text), text
    assert sum(map(bool, read)) > 1_500


def test_the_shortest_and_the_longest_rules_fit_their_buffers():
    names = [
        json.dumps(chr(code)) for code in range(32, 127) if chr(code) not in '"\\' + string.ascii_uppercase
    ]
    for text in (
        '{"":0}',
        "[" + ",".join(['{"":0}'] * 500) + "]",
        "{" + ",".join(f"{name}:0" for name in names) + "}",
        '{"":[' + ",".join(str(number * 7_919 % 5_000) for number in range(20_000)) + "]}",
        '{"":[' + ",".join("0" * 500) + "]}",
    ):
        assert plain_rules(pa.array([text])).to_pylist() == [canonical_targeting(text)]
