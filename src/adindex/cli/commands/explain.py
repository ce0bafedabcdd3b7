from typing import Annotated

import typer

import adindex
from adindex.cli import lookup_options as options
from adindex.cli.options import ConfigOption, JsonOption
from adindex.cli.output import print_json, print_table, printable


def explain(
    ad_id: Annotated[str, typer.Argument(show_default=False)],
    query: options.QueryArgument = None,
    user: options.UserOption = None,
    term: options.TermOption = None,
    rule: options.FilterOption = None,
    at: options.AtOption = None,
    limit: options.LimitOption = 20,
    exclude: options.ExcludeOption = None,
    per_advertiser: options.PerAdvertiserOption = None,
    per_item: options.PerItemOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say why an ad is or is not shown.

    Example: adindex explain 7 "red dress" --user city=paris
    """
    fields = options.read_fields(user, rule, at, term, limit, exclude, per_advertiser, per_item)
    with adindex.open(config) as index:
        explanation = index.explain(ad_id, query, **fields)
    if as_json:
        print_json(explanation)
        return
    verdict = f"is shown, in place {explanation.rank}" if explanation.shown else "is not shown"
    print(f"Ad {printable(ad_id)} {verdict}.")
    for reason in explanation.reasons:
        print(f"  {reason.code}: {printable(reason.message)}")
    if explanation.rows:
        print()
        print_table(
            ("table", "id", "from", "changed", "state"),
            (
                (
                    *(
                        row.table,
                        row.id,
                        row.origin,
                        row.changed_at and f"{row.changed_at:%Y-%m-%dT%H:%M:%SZ}",
                    ),
                    ", ".join(f"{name}={value}" for name, value in row.values.items()),
                )
                for row in explanation.rows
            ),
        )
