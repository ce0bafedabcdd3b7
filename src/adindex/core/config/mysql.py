"""Settings for reading MySQL or MariaDB."""

from typing import Literal
from urllib.parse import unquote, urlsplit

from adindex.core.config.section import Section

_URL_FORM = (
    "Write it as mysql://user:password@host:3306/database, with any of / ? # [ ] % in the password "
    "percent-encoded, and TLS in the `tls` settings."
)


class MysqlSettings(Section, frozen=True, kw_only=True):
    url: str
    binlog: bool | None = None
    """Whether `up` reads the binlog. By default it does, unless [kafka] lists a connector's topics."""
    tls: Literal["verify", "verify_ca", "unverified", "off"] | None = None
    """By default "verify", save on a loopback address with no `tls_ca`, which takes what is offered."""
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            sound = parts.scheme in ("mysql", "mariadb") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        # The message leaves the URL out, because it holds a password.
        if not sound or parts.query or parts.fragment or "@" in parts.path:
            raise ValueError(f"`url` is not a MySQL URL. {_URL_FORM}")
        if self.tls_key and not self.tls_cert:
            raise ValueError("`tls_key` needs `tls_cert`. Set both, or neither.")

    @property
    def database(self) -> str | None:
        return unquote(urlsplit(self.url).path.strip("/")) or None

    @property
    def server(self) -> str:
        """Host and port, which are safe to show."""
        return urlsplit(self.url).netloc.rpartition("@")[2]
