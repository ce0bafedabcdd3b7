"""Settings for the HTTP server."""

from adindex.core.config.section import Section


class ServerSettings(Section, frozen=True, kw_only=True):
    allowed_hosts: list[str] = []
    """The names by which a proxy in front of the server is reached."""

    def __post_init__(self) -> None:
        for name in self.allowed_hosts:
            if not name or set(name) & set("/:* "):
                raise ValueError(f"allowed_hosts takes bare names such as ads.example.com, not {name!r}")
