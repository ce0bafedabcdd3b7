"""Where the view is kept: a SQLite file in the store, or Redis."""

from pathlib import Path

from adindex.core.config.settings import Config
from adindex.speed.view import View
from adindex.speed.views.sqlite import SqliteView


def open_view(config: Config) -> View:
    """Connects on first use, so this works while the server is down."""
    if config.view is None:
        return SqliteView(sqlite_path(config))
    from adindex.speed.views.redis import RedisView  # slow to import, and often not needed

    return RedisView(config, config.view)


def sqlite_path(config: Config) -> Path:
    return config.store_path / "view" / "view.sqlite"
