import io
import sys

from adindex.cli.output import print_table


def test_a_pipe_gets_the_table_that_a_wide_terminal_does(capsys, monkeypatch):
    table = ["id", "keyword", ""], [[1, "上海 [bold]é", None], [200, "a\x1b[2J", "x"]], "Ads\n"
    print_table(*table)
    piped = capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for name, value in (("COLUMNS", "200"), ("TTY_COMPATIBLE", "0")):
        monkeypatch.setenv(name, value)
    print_table(*table)
    assert piped == capsys.readouterr().out
    assert piped.splitlines()[-1].split() == ["200", "a\\x1b[2J", "x"]


def test_a_pipe_that_takes_no_unicode_gets_a_rule_of_hyphens(monkeypatch):
    with io.TextIOWrapper(io.BytesIO(), "cp1252") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        print_table(["id", "text"], [[1, "é"], [2]])
        pipe.seek(0)
        assert pipe.read().splitlines() == ["id   text", "---------", "1    é   ", "2 "]
