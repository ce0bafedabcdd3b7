"""Keeps deployments that share a Kafka or a Redis apart."""

import secrets

from adindex.core.config.settings import Config
from adindex.core.store import Store

_NAME = "deployment"


def deployment_id(config: Config) -> str:
    """Drawn once for each store. A new store thus never meets the view or the topic of an old one."""
    folder = Store(config).folder
    try:
        return folder.read(_NAME).decode()
    except FileNotFoundError:
        folder.create(_NAME, secrets.token_hex(6).encode())  # Of several at once, one wins.
        return folder.read(_NAME).decode()
