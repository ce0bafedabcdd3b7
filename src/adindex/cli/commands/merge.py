from typing import Annotated

import msgspec
import typer

from adindex.cli.options import ConfigOption, EngineOption, JsonOption
from adindex.cli.output import print_json, progress_bars
from adindex.core.config.loading import load_config
from adindex.core.priority import lower_priority


def merge(
    compact: Annotated[
        bool, typer.Option("--compact", help="Write the rows and the index again, though a delta would do.")
    ] = False,
    engine: EngineOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Publish the changes that wait in the view as a new version. No answer changes.

    Example: adindex merge
    """
    lower_priority()
    from adindex.batch.merge import merge as merge_changes
    from adindex.cli.version_output import print_published
    from adindex.core.deployment import Deployment

    settings = load_config(config)
    settings = msgspec.structs.replace(settings, engine=engine or settings.engine)
    with progress_bars() as progress:
        manifest = merge_changes(Deployment(settings), progress, compact=compact)
    if manifest:
        print_published(manifest, as_json)
    elif as_json:
        print_json({"version": None, "changes": 0})
    else:
        print("No changes wait, so there is nothing to merge.")
