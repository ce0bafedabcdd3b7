"""Reaches the Redis that is the primary now, at its address or through Sentinel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel

from adindex.core.config.connections import ViewSettings
from adindex.core.config.settings import Config
from adindex.core.errors import InputError, UnavailableError

TIMEOUT_SECONDS = 5


def connect(config: Config, settings: ViewSettings) -> redis.Redis:
    files = {
        "ssl_ca_certs": settings.ca_file,
        "ssl_certfile": settings.cert_file,
        "ssl_keyfile": settings.key_file,
    }
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        # A step that timed out may have been taken, and only its caller knows how to find out.
        "retry": Retry(NoBackoff(), 0),
        **{option: str(config.folder / file) for option, file in files.items() if file},
    }
    try:
        if settings.sentinels:
            return _through_sentinels(settings, options)
        return redis.Redis.from_url(settings.url, **options)
    except ValueError:
        raise InputError(
            "`view.url` is not a Redis URL. Write it like redis://:password@host:6379/0, and "
            "percent-encode the password."
        ) from None


class _SentinelClient(redis.Redis):
    def close(self) -> None:
        super().close()
        self.connection_pool.sentinel_manager.close()  # type: ignore[attr-defined]


def _through_sentinels(settings: ViewSettings, options: dict[str, Any]) -> redis.Redis:
    named = parse_url(settings.url)  # type: ignore[no-untyped-call]
    named.pop("host", None)
    options["ssl"] = named.pop("connection_class", None) is not None
    login = {"username": settings.sentinel_username, "password": settings.sentinel_password}
    addresses = [urlsplit(f"//{address}") for address in settings.sentinels]
    sentinel: Any = Sentinel(
        [(str(address.hostname), address.port or 0) for address in addresses], sentinel_kwargs=options | login
    )
    client: redis.Redis = sentinel.master_for(settings.host, _SentinelClient, **options | named)
    return client


Command = tuple[Any, ...]


def run_commands(client: redis.Redis, *commands: Command) -> list[Any]:
    """In one round trip. For a small batch, the client's own pipeline costs more than the server does."""
    pool: Any = client.connection_pool
    connection = pool.get_connection()
    try:
        connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))], check_health=False)
        return [connection.read_response() for _ in commands]
    except BaseException:
        connection.disconnect()  # Replies may be left unread.
        raise
    finally:
        pool.release(connection)


@contextmanager
def reaching_redis(client: redis.Redis) -> Iterator[None]:
    try:
        yield
    except redis.AuthenticationError:
        raise UnavailableError(
            "Redis refused the login. Check the user and password in `view.url`."
        ) from None
    except redis.OutOfMemoryError:
        raise UnavailableError("Redis is full. Set its maxmemory to twice `view.max_megabytes`.") from None
    except (redis.RedisError, OSError) as error:
        # A primary that has become a replica keeps its connections, while its address leads to the new one.
        client.connection_pool.disconnect(inuse_connections=False)
        reason = str(error).rstrip(".")
        raise UnavailableError(f"Cannot use Redis: {reason}. Check the server and `view.url`.") from None
