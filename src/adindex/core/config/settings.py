"""The top level of adindex.toml."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from adindex.core.config.checks import CheckSettings
from adindex.core.config.mysql import MysqlSettings
from adindex.core.config.section import Section
from adindex.core.config.server import ServerSettings
from adindex.core.config.streams import KafkaSettings, ViewSettings
from adindex.core.config.tables import Block, TextRules
from adindex.core.errors import InputError
from adindex.core.times import read_duration


class Config(Section, frozen=True, kw_only=True):
    file: str
    """The absolute path of the file itself, which `load_config` fills in."""
    tables: dict[str, list[Block]]
    store: str = ".adindex"
    timezone: str | None = None
    merge_every: str = "5m"
    merge_after: Annotated[int, Meta(ge=1)] = 200_000
    rebuild_every: str | None = None
    keep_versions: Annotated[int, Meta(ge=2)] = 10
    keep_builds: Annotated[int, Meta(ge=1)] = 3
    shards: Annotated[int, Meta(ge=1, le=512)] = 1
    overlap: str = "1h"
    max_rejected: Annotated[float, Meta(ge=0, le=1)] = 0.001
    memory_limit: str = "2GB"
    text: TextRules = field(default_factory=TextRules)
    checks: CheckSettings = field(default_factory=CheckSettings)
    server: ServerSettings = field(default_factory=ServerSettings)
    view: ViewSettings | None = None
    kafka: KafkaSettings | None = None
    mysql: MysqlSettings | None = None

    def __post_init__(self) -> None:
        try:
            if self.rebuild_every is not None:
                read_duration(self.rebuild_every)
        except InputError as error:
            raise ValueError(f"`rebuild_every`: {error}") from None

    @property
    def folder(self) -> Path:
        return Path(self.file).parent

    @property
    def store_path(self) -> Path:
        return self.folder / Path(self.store).expanduser()

    @property
    def reads_binlog(self) -> bool:
        if self.mysql is None:
            return False
        if self.mysql.binlog is None:
            return not (self.kafka and self.kafka.topics)
        return self.mysql.binlog
