from typing import Annotated

import typer


def demo(
    once: Annotated[bool, typer.Option("--once", help="End after one checked cycle.")] = False,
    stack: Annotated[bool, typer.Option("--stack", help="Use real MariaDB, Kafka and Redis.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="Default: 8000, or a free one if that is taken.")
    ] = None,
) -> None:
    """Run a sample shop: a lookup, a bid change, a pause and a merge, and then live traffic.

    Everything lives in a temporary folder, which goes when the demo ends.

    Example: adindex demo
    """
    from adindex.cli.demo_run import run_demo

    run_demo(once=once, on_stack=stack, port=port)
