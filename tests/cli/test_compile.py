from adindex.core.index.jit import uncompiled
from adindex.core.index.jit.cache import folder_of
from adindex.importer.mapping.values import digits, plain_targeting
from adindex.importer.sources.mysql import packets
from tests.support.processes import run


def test_compile_needs_no_configuration_covers_every_role_and_says_where_the_code_is(tmp_path):
    printed = run(tmp_path, "compile", NUMBA_DEBUG_CACHE="1").stdout
    assert "The compiled code is in /" in printed
    for function in ("search.search", "hits.rate_hits", "hits.rank_hits"):
        assert f"/{function}-" in printed
    for function in map(uncompiled, (packets._scan, digits._spell_all, plain_targeting._rewrite_all)):
        assert list(folder_of(function).glob(f"*.{function.__name__}-*.o"))


def test_compile_refuses_a_cache_that_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    refused = run(tmp_path, "compile", NUMBA_CACHE_DIR=str(tmp_path / "file/cache"))
    assert refused.returncode == 1 and "Cannot write to" in refused.stderr
