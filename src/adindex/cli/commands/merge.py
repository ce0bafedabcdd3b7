from adindex.cli.options import ConfigOption, JsonOption
from adindex.cli.output import print_json
from adindex.cli.progress_bars import progress_bars
from adindex.core.config.loading import load_config


def merge(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Publish the changes that wait in the view as a new version. No answer changes.

    Example: adindex merge
    """
    from adindex.batch.merge import merge as merge_changes
    from adindex.cli.version_output import print_published

    with progress_bars() as progress:
        manifest = merge_changes(load_config(config), progress)
    if manifest:
        print_published(manifest, as_json)
    elif as_json:
        print_json({"version": None, "changes": 0})
    else:
        print("No changes wait, so there is nothing to merge.")
