"""Redis. It saves nothing by itself; after a SAVE, each start loads `dump.rdb` from its folder."""

from pathlib import Path

from adindex.stack.programs import find_program
from adindex.stack.server import HOST, Server


class RedisServer(Server):
    name = "Redis"

    def __init__(self, folder: Path, *options: str) -> None:
        super().__init__(folder)
        self._program = find_program("redis-server", "redis-server")
        self._options = options

    @property
    def address(self) -> str:
        return f"redis://{HOST}:{self.port}/0"

    def _prepare(self) -> list[str]:
        return [self._program, "--bind", HOST, "--port", str(self.port), "--save", "", *self._options]
