"""Typer loads Pydantic to check any option, even one that is not given. That takes an eighth of a second."""

from functools import partial
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperGroup


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_needless_checks(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_needless_checks(super().get_params(ctx))


def _without_needless_checks(options: list[Any]) -> list[Any]:
    for option in options:
        if not option.required:
            option.process_value = partial(_process_value, option)
    return options


def _process_value(option: Any, context: object, value: Any) -> Any:
    if value is None:
        return None
    # Whatever opens the configuration says what is wrong with its path.
    return Path(value) if option.name == "config" else type(option).process_value(option, context, value)
