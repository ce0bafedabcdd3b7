"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="The configuration. Default: ADINDEX_CONFIG, else ./adindex.toml."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
