"""The `adindex` command."""

import importlib
import pkgutil
import resource
import sys
from contextlib import suppress

import typer

from adindex.cli import commands
from adindex.cli.output import printable
from adindex.cli.supervisor import end_with_supervisor
from adindex.core.errors import AdindexError
from adindex.core.logs import without_secrets


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="A real-time ad index. Start with `adindex demo`.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


def main() -> None:
    end_with_supervisor()
    _allow_many_files()
    try:
        make_app()(prog_name="adindex")
    except (AdindexError, OSError) as error:
        message = "\n".join(map(printable, without_secrets(str(error)).splitlines()))
        print(f"adindex: {message}", file=sys.stderr)
        sys.exit(1)


def _allow_many_files() -> None:
    """Each mapped array keeps its file open, so ten shards pass the usual soft limit of 1,024 in a swap."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses "unlimited".
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
