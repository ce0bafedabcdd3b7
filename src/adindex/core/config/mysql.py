"""Settings for reading MySQL or MariaDB."""

from adindex.core.config.section import Section


class MysqlSettings(Section, frozen=True, kw_only=True):
    url: str
    binlog: bool | None = None
