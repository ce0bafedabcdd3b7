import gc

from adindex.cli.options import ConfigOption, MetricsPortOption


def stream(config: ConfigOption = None, metrics_port: MetricsPortOption = None) -> None:
    """Read changes from Kafka into the view. Several of these share the partitions between them.

    Example: adindex stream --metrics-port 9102
    """
    from adindex.cli.hosting import run_role
    from adindex.core.allocator import reuse_memory_up_to
    from adindex.core.config.loading import load_config
    from adindex.core.deployment import Deployment
    from adindex.speed.kafka.role import run_stream

    # By default the collector walks every library's objects once or twice for each large batch.
    gc.freeze()
    gc.set_threshold(50_000)
    reuse_memory_up_to(8 << 20)  # Else each fetch pays for new pages.
    run_role("stream", Deployment(load_config(config)), run_stream, metrics_port)
