"""The `adindex` command."""

import atexit
import codecs
import gc
import importlib
import inspect
import io
import json
import logging
import os
import pkgutil
import resource
import sys
from contextlib import suppress
from typing import Annotated

import typer

from adindex.cli import commands
from adindex.cli.options import ConfigOption
from adindex.cli.output import printable
from adindex.cli.plain_options import Command, Group
from adindex.cli.supervisor import end_with_supervisor
from adindex.core.allocator import reuse_memory_up_to, share_memory_between_threads
from adindex.core.errors import AdindexError
from adindex.core.logs import without_secrets

_PUBLISHING = ("build", "merge", "rollback")


def make_app(wanted: str = "") -> typer.Typer:
    """If `wanted` names a command, the app has only that one, and is quicker to make."""
    app = typer.Typer(
        help="A real-time ad index. Start with `adindex demo`.",
        cls=Group,
        callback=_before_any_command,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        # Left to itself, the list of commands cuts each summary to one line.
        app.command(cls=Command, short_help=inspect.cleandoc(command.__doc__).partition("\n\n")[0])(command)
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"adindex {version('adindex')}")
        raise typer.Exit


_VersionOption = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release.")
]


def _before_any_command(config: ConfigOption = None, _version: _VersionOption = False) -> None:
    if config:
        os.environ["ADINDEX_CONFIG"] = str(config.absolute())
    # With no logs set up, Python would print the follower's warning above the error that says the same.
    logging.getLogger("adindex.serving.live.follower").addHandler(logging.NullHandler())


def main() -> None:
    _cope_with_locale()
    end_with_supervisor()
    _allow_many_files()
    command = "".join(sys.argv[1:2])
    _spare_idle_work(command)
    if command in _PUBLISHING:
        # Larger arrays get huge pages, which are quick to make, and which the system can use again for files.
        reuse_memory_up_to(4 << 20, kept=256 << 20)
        share_memory_between_threads()
    try:
        make_app(command)(prog_name="adindex")
    except (AdindexError, OSError) as error:
        message = "\n".join(map(printable, without_secrets(str(error)).splitlines()))
        print(f"adindex: {message}", file=sys.stderr)
        sys.exit(1)


def _cope_with_locale() -> None:
    """Under LC_ALL=C, Python could not even name a file `café`. Other locales lack only some characters."""
    if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("json", _escape_as_json)
        sys.stdout.reconfigure(errors="json")


def _escape_as_json(error: UnicodeError) -> tuple[str, int]:
    """So that --json stays valid, and loses nothing."""
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


def _spare_idle_work(command: str) -> None:
    # Nothing here multiplies matrices, and OpenBLAS's threads would spin as NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if command in (*_PUBLISHING, "jobs"):
        # With one allocator, NumPy uses again what Arrow has freed, and the system has fewer pages to clear.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Builds make millions of small objects and hardly any cycles.
    gc.set_threshold(1_000_000 if command in _PUBLISHING else 50_000)
    # As it ends, Python would search all that the libraries have loaded for cycles, for a third of a second.
    atexit.register(gc.freeze)


def _allow_many_files() -> None:
    """Each mapped array keeps its file open, so ten shards pass the usual soft limit of 1,024 in a swap."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses "unlimited".
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
