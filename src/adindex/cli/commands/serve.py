from typing import Annotated

import typer

from adindex.cli.options import DEFAULT_PORT, LOOPBACK, ConfigOption, HostOption, PortOption, WorkersOption


def serve(
    config: ConfigOption = None,
    host: HostOption = LOOPBACK,
    port: PortOption = DEFAULT_PORT,
    workers: WorkersOption = 1,
    inherit: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Answer lookups over HTTP, following versions and changes.

    This is one role. `adindex up` also builds, reads the feeds and merges.

    Example: adindex serve --port 8000 --workers 4
    """
    from adindex.cli import hosting
    from adindex.cli.supervisor import stop_on_signals
    from adindex.core.config.loading import load_config
    from adindex.core.logs import set_up_logs
    from adindex.serving.api.listener import bind

    settings = load_config(config)
    set_up_logs("serve")
    stop = stop_on_signals()
    if inherit:
        hosting.serve_inherited(settings, inherit, stop)
        return
    with bind(settings, host, port) as listener:
        hosting.announce(settings, listener)
        if workers == 1:
            hosting.serve_here(settings, listener, stop)
        else:
            with hosting.running(settings, listener, workers, roles=[]):
                stop.wait()
