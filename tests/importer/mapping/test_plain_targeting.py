import random

from adindex.core.errors import InputError
from adindex.core.model.targeting import canonical_targeting
from adindex.importer.mapping.values.plain_targeting import _plain_rule, read_targeting

NAMES = ["age", "city", "City", "in", "", "a:b", "İl", "\\u0041"]
OPERATORS = ["in", "not_in", "min", "max"] * 4 + ["IN", "near"]
TEXTS = ['"de"', '"DE"', '"fr"', '""', '" 3"'] * 6 + ['"1:2"', '"É"', '"\t"', "1", "null", "true"]
NUMBERS = ["0", "-0", "-0.0", "18", "2.5", "1E2", "9007199254740993", "9" * 25, "1e999", '"3"', "NaN", "null"]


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
    for text in texts:
        assert outcome(read_targeting, text) == outcome(canonical_targeting, text), text
    assert sum(bool(_plain_rule(text)) for text in texts) > 1_000
