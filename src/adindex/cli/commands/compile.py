import time


def compile() -> None:
    """Compile the index's code now, so that no first start or first build waits for that.

    The code is cached in NUMBA_CACHE_DIR, or else in the user's cache folder, and suits this machine's kind
    of processor. To share it between machines, set NUMBA_CPU_NAME=generic here and wherever adindex runs.

    Example: adindex compile
    """
    from adindex.core.index.jit.cache import require_writable_cache
    from adindex.importer.mapping.values import digits, plain_targeting
    from adindex.importer.sources.mysql import packets
    from adindex.serving.rerank import warmup as reranking
    from adindex.serving.search.warmup import warm_up
    from adindex.serving.tickets import issuer
    from adindex.serving.users import profile_merge

    started, folder = time.monotonic(), require_writable_cache()
    warm_up()
    packets.warm_up()
    digits.warm_up()
    plain_targeting.warm_up()
    profile_merge.warm_up()
    issuer.warm_up()
    reranking.warm_up()
    print(f"The compiled code is in {folder}. That took {time.monotonic() - started:.0f} s.")
