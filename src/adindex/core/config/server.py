"""Settings for the HTTP server."""

from adindex.core.config.section import Section


class ServerSettings(Section, frozen=True, kw_only=True):
    allowed_hosts: list[str] = []
