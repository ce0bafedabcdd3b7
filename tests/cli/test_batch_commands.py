import json
import sys

import pytest

from adindex.cli.main import main
from tests.support.shops import keyword


@pytest.fixture
def command(shop, monkeypatch, capsys):
    """Runs `adindex ...` on the shop, and gives its exit status and all that it printed."""

    monkeypatch.setattr("os.nice", lambda _: 0)  # It could not be undone.

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["adindex", *arguments, "--config", str(shop.file)])
        with pytest.raises(SystemExit) as exited:
            main()
        printed = capsys.readouterr()
        return exited.value.code, printed.out + printed.err

    return run


def test_the_cycle_reads_well_in_text_and_in_json(shop, command):
    assert "Run `adindex build`" in command("status")[1]
    assert "Published version 1, a full build" in command("build")[1]
    assert "nothing to merge" in command("merge")[1]
    shop.change("keywords", keyword(1, 5, text="\x1b[2Jred"))
    assert "Changes waiting for a merge: 1." in command("status")[1]
    assert json.loads(command("merge", "--json")[1])["changes"] == 1
    assert "back to version 1" in command("rollback", "1")[1]
    listed = [
        (each["version"], each["kind"], each["current"])
        for each in json.loads(command("versions", "--json")[1])
    ]
    assert listed == [(1, "full", False), (2, "merge", False), (3, "rollback", True)]
    assert "current, back to 1" in command("versions")[1]
    differences = command("diff", "1", "current")[1]
    assert "bid_micros 1000000 -> 5" in differences
    assert "\x1b" not in differences
    assert command("verify")[0] == 0
    shop.corrupt(shop.store.current().base_rows["ads"][0])
    assert command("verify")[0] == 1


def test_a_refusal_shows_each_measure_beside_its_limit(shop, command):
    shop.snapshot("keywords", [keyword(n) for n in range(100)])
    shop.build()
    shop.snapshot("keywords", [keyword(n, 100_000_000) for n in range(100)])
    code, printed = command("build")
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert code == 1
    assert "rows of keywords 100 100 +0.0% -20% ok" in lines
    assert "median bid 1,000,000 100,000,000 100.00x 5x FAILED" in lines
    assert command("build", "--force")[0] == 0


def test_rejected_rows_are_listed_with_file_and_reason(shop, command):
    shop.snapshot("keywords", [keyword(1), keyword(2, match_type="fuzzy")], "max_rejected = 0.5")
    shop.build()
    (reject,) = json.loads(command("rejects", "keywords", "--json")[1])
    assert reject["id"] == "2"
    assert "fuzzy" in reject["reason"]
    assert reject["origin"].endswith("keywords.parquet")
    assert "Nothing has been rejected" in command("rejects", "ads")[1]


def test_mistakes_get_one_message(shop, command):
    shop.build()
    for arguments, remedy in [
        (["build", "--as-of", "yesterday"], "Write it like"),
        (["rollback", "9"], "The store has: 1"),
        (["diff", "1", "latest"], "Give a number"),
        (["diff", "1", "refused"], "No refused build"),
        (["rejects", "keyword"], "Did you mean `keywords`"),
    ]:
        code, printed = command(*arguments)
        assert (code, printed.count("\n")) == (1, 1)
        assert remedy in printed
