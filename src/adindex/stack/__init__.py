"""Real Kafka, Redis and MariaDB on loopback, with no Docker: for the demo, the tests and trying things."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from adindex.stack.kafka import KafkaServer
from adindex.stack.mysql import MysqlServer
from adindex.stack.programs import MissingProgramError
from adindex.stack.redis import RedisServer
from adindex.stack.server import Server

__all__ = ["KafkaServer", "MissingProgramError", "MysqlServer", "RedisServer", "Server", "Stack"]


class Stack:
    """All three servers, running for the length of a `with` block, with their data in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.kafka = KafkaServer(folder / "kafka")
        self.redis = RedisServer(folder / "redis")
        self.mysql = MysqlServer(folder / "mysql")
        self._servers = (self.kafka, self.redis, self.mysql)

    @property
    def addresses(self) -> dict[str, str]:
        return {"kafka": self.kafka.address, "redis": self.redis.address, "mysql": self.mysql.address}

    def __enter__(self) -> Self:
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Server.start, self._servers))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.stop, self._servers))
