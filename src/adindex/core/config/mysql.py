"""Settings for reading MySQL or MariaDB."""

from typing import Literal
from urllib.parse import unquote, urlsplit

from adindex.core.config.streams import TlsFiles

_URL_FORM = (
    "Write it as mysql://user:password@host:3306/database, with any of / ? # [ ] % in the password "
    "percent-encoded, and TLS as `tls` and `ca_file` beside it."
)


class MysqlSettings(TlsFiles, frozen=True, kw_only=True):
    url: str
    binlog: bool | None = None
    """Whether `up` reads the binlog. By default it does, unless [kafka] lists a connector's topics."""
    tls: Literal["verify", "verify_ca", "unverified", "off"] | None = None
    """By default "verify", save on a loopback address with no `ca_file`, which takes what is offered."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            sound = parts.scheme in ("mysql", "mariadb") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        # The message leaves the URL out, because it holds a password.
        if not sound or parts.query or parts.fragment or "@" in parts.path:
            raise ValueError(f"`url` is not a MySQL URL. {_URL_FORM}")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`. Set both, or neither.")

    @property
    def database(self) -> str | None:
        return unquote(urlsplit(self.url).path.strip("/")) or None

    @property
    def server(self) -> str:
        """Host and port, which are safe to show."""
        return urlsplit(self.url).netloc.rpartition("@")[2]
