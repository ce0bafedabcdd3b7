"""Compiled code is cached under a key that follows everything compiled into it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import llvmlite
import numba
import numpy as np
import pytest

from adindex.core.index.arrays import Arrays, Symbols
from adindex.core.index.jit import (
    array_types,
    cache,
    compiled,
    compiled_brief,
    inner,
    machine_code,
    uncompiled,
)
from adindex.core.index.jit.compiler import OuterCompiler
from adindex.core.index.packing import CAMPAIGN_TAG
from adindex.core.index.structures.int_table import bucket_of

FILES = {
    "limits.py": "STEP = 1\n",
    "deep/__init__.py": "",
    "deep/er/__init__.py": "",
    "deep/er/callee.py": (
        "from adindex.core.index.jit import inner\nfrom limits import STEP\n"
        "@inner\ndef step(number):\n    return number + STEP\n"
    ),
    "caller.py": (
        "from adindex.core.index.jit import DECORATOR as compiled\nfrom deep.er.callee import step\n"
        "@compiled\ndef call(number):\n    return step(number)\n"
        "print(call(10), int(not hasattr(step, '_dispatcher')))\n"
    ),
}


@pytest.fixture(params=["compiled", "compiled_brief"])
def result_and_cache_hits(request, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.replace("DECORATOR", request.param))
    command = [sys.executable, "-B", "-c", "import caller"]
    return lambda: subprocess.check_output(command, cwd=tmp_path, text=True).split()


@pytest.mark.parametrize(
    ("file", "old", "new", "result"),
    [("deep/er/callee.py", "number +", "number -", "9"), ("limits.py", "1", "5", "15")],
    ids=["a callee in a sub-package", "a constant that a callee imports"],
)
def test_a_change_anywhere_below_a_function_compiles_it_again(
    tmp_path, result_and_cache_hits, file, old, new, result
):
    assert result_and_cache_hits() == ["11", "0"]
    assert result_and_cache_hits() == ["11", "1"]
    (tmp_path / file).write_text(FILES[file].replace(old, new))
    assert result_and_cache_hits() == [result, "0"]


@pytest.mark.parametrize(
    ("owner", "name"),
    [(sys.implementation, "cache_tag"), *((each, "__version__") for each in (llvmlite, np))],
    ids=["Python", "llvmlite", "NumPy"],
)
def test_another_version_has_a_cache_of_its_own(monkeypatch, owner, name):
    before = cache._common_key.__wrapped__()
    monkeypatch.setattr(owner, name, "another")
    assert cache._common_key.__wrapped__() != before


def test_another_numba_has_a_cache_of_its_own(monkeypatch):
    before = cache._common_key.__wrapped__()
    assert f'"{numba.__version__}"' in cache._numba_version()
    monkeypatch.setattr(cache, "_numba_version", lambda: "another")
    assert cache._common_key.__wrapped__() != before


def test_the_key_follows_a_module_that_gives_only_an_intrinsic(monkeypatch):
    module = sys.modules[__name__]
    before = cache.cache_key.__wrapped__(module)
    monkeypatch.setitem(vars(module), "shard_of", array_types.shard_of)
    assert cache.cache_key.__wrapped__(module) != before


def test_the_cached_indexer_runs_without_numba():
    program = (
        "from adindex.batch.engines.base import _load_indexer; _load_indexer()\n"
        "import sys; print('numba' in sys.modules)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2)]
    assert runs[-1].split() == ["False"]


def test_a_truncated_cache_is_compiled_again_and_mended(tmp_path, result_and_cache_hits):
    result_and_cache_hits()
    for file in list((tmp_path / "cache").glob("*/*")):
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        assert result_and_cache_hits() == ["11", "0"]
    assert result_and_cache_hits() == ["11", "1"]


def test_a_home_that_cannot_be_written_does_not_stop_a_start(
    tmp_path, monkeypatch, capfd, result_and_cache_hits
):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "limits.py"))  # Not even root can make a folder in a file.
    assert result_and_cache_hits() == ["11", "0"]
    assert "Set NUMBA_CACHE_DIR" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("trouble", "hits"),
    [
        ("", "1"),
        ("sys.executable = '/no/such/python'", "0"),
        ("fcntl.flock(os.open(require_writable_cache(), os.O_RDONLY), fcntl.LOCK_EX)", "0"),
    ],
    ids=["by a second process", "with no interpreter to start", "while another worker has one"],
)
def test_other_work_is_compiled_meanwhile_or_else_at_its_first_call(
    tmp_path, result_and_cache_hits, trouble, hits
):
    *definition, call = (tmp_path / "caller.py").read_text().splitlines(keepends=True)
    definition.append("from adindex.core.index.jit import compiled_brief\n")
    others = "@compiled_brief\ndef own(number):\n    return 0\ndef work():\n    call(1)\n"
    (tmp_path / "defined.py").write_text("".join(definition) + others)
    (tmp_path / "caller.py").write_text(
        "import fcntl, os, sys\nfrom adindex.core.index.jit.precompile import *\nfrom defined import *\n"
        f"{trouble}\nprecompile_beside(own, work)\n{call}print(os.times().children_user > 0)"
    )
    assert result_and_cache_hits() == ["11", hits, str(not trouble)]
    if not trouble:
        assert result_and_cache_hits() == ["11", "1", "False"]


@compiled
def bucket_of_campaign(slot):
    return bucket_of(CAMPAIGN_TAG | (slot & 0xFFFF), 1_000)


def test_a_hash_wraps_round_even_where_the_compiler_can_tell_that_it_overflows():
    slots = range(1, 20)
    expected = [uncompiled(bucket_of)(CAMPAIGN_TAG | slot, 1_000) for slot in slots]
    assert list(map(bucket_of_campaign, slots)) == expected


def test_bounds_checks_reach_inner_functions(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)

    @inner
    def copy(values, target, source):
        values[target] = values[source]

    call = numba.njit(lambda values, *places: copy(values, *places), pipeline_class=OuterCompiler)
    values = np.arange(5)[1:4]  # An access that goes unchecked still stays within the allocation.
    call(values, 0, 2)
    for places in ((0, -1), (0, 3), (-1, 0), (3, 0)):
        with pytest.raises(IndexError):
            call(values, *places)
    assert values.tolist() == [3, 2, 3]


@inner
def sum_of_slice(values, start, end):
    if start > 100:
        raise ValueError("too far")
    total = 0
    for value in values[start:end][1:]:
        total += value
    return total


@inner
def pass_on(values, start, end):
    return sum_of_slice(values, start, end)


def test_inner_functions_slice_and_raise_as_python_does():
    call = numba.njit(lambda values, start, end: pass_on(values, start, end), pipeline_class=OuterCompiler)
    values = 10 ** np.arange(4)
    for start, end in np.ndindex(7, 7):
        assert call(values, start, end) == values[start:end][1:].sum()
    with pytest.raises(ValueError, match="too far"):
        call(values, 101, 0)


def test_threads_that_import_at_once_use_one_cache_folder():
    def folder(_):
        return compiled_brief(lambda: 1)._cache.cache_path

    expected = folder(None)
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(folder, range(400))) == {expected}


@compiled
def sum_of_rows(arrays, pair, first, is_doubled):
    table, symbols = pair
    if first >= len(table):
        raise ValueError("no such row")
    total = 0
    for row in range(first, len(table)):
        total += table[row, 0] + 10 * table[row, 1]
    return total * (1 + is_doubled), arrays.entries[1], len(symbols.ends)


@pytest.mark.parametrize(
    "view",
    [np.asarray, np.asfortranarray, np.int32, lambda table: table[::-2, 1:]],
    ids=["plain", "by columns", "narrow", "strided"],
)
def test_machine_code_reads_arguments_of_any_layout_and_raises_as_python_does(view):
    arrays, table = Arrays(), view(np.arange(24).reshape(6, 4) ** 2)
    arrays.replace("entries", np.array([5, -7]))
    arguments = arrays, (table, Symbols(np.zeros(1), np.zeros(2), np.zeros(3)))
    assert sum_of_rows(*arguments, np.uint8(1), True) == uncompiled(sum_of_rows)(*arguments, 1, True)
    with pytest.raises(ValueError, match="no such row"):
        sum_of_rows(*arguments, 6, False)


def test_machine_code_refuses_what_its_entry_cannot_pass():
    with pytest.raises(TypeError):
        bucket_of_campaign(1.5)
    with pytest.raises(TypeError, match="only a few integers"):
        compiled(lambda number: number / 2)(1)


@pytest.mark.parametrize("result_and_cache_hits", ["compiled"], indirect=True)
def test_machine_code_is_checked_and_suits_the_processor(tmp_path, monkeypatch, result_and_cache_hits):
    result_and_cache_hits()
    [file] = (tmp_path / "cache").glob("*/*.o")
    file.write_bytes(file.read_bytes().replace(b"call", b"cell"))
    assert result_and_cache_hits() == ["11", "0"]
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert [result_and_cache_hits() for _ in range(2)] == [["11", "0"], ["11", "1"]]


def test_processors_whose_features_are_unknown_are_told_apart_by_name(monkeypatch):
    monkeypatch.delenv("NUMBA_CPU_NAME", raising=False)
    monkeypatch.setattr(machine_code.llvm, "get_host_cpu_features", Mock(side_effect=RuntimeError))
    monkeypatch.setattr(machine_code.llvm, "get_host_cpu_name", Mock(side_effect=["older", "newer"]))
    assert machine_code._processor.__wrapped__() != machine_code._processor.__wrapped__()


@pytest.mark.parametrize("result_and_cache_hits", ["compiled"], indirect=True)
def test_machine_code_checks_bounds_and_says_which_index_it_was(tmp_path, monkeypatch, result_and_cache_hits):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    monkeypatch.setenv("NUMBA_FULL_TRACEBACKS", "1")
    (tmp_path / "caller.py").write_text(
        "import numpy as np\nfrom adindex.core.index.jit import compiled\n"
        "@compiled\ndef call(values):\n    return values[77]\n"
        "try:\n    call(np.arange(99)[:3])\nexcept IndexError:\n    print('refused')\n"
    )
    assert {"refused", "77"} <= set(result_and_cache_hits())
