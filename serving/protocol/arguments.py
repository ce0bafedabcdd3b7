"""The keyword arguments of the Python API, for type checkers. A test holds them to the requests' fields."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, TypedDict, TypeVar

import msgspec

from adindex.core.errors import InputError
from adindex.serving.protocol.ad_states import AdSelection, only_owner
from adindex.serving.protocol.messages import Lookup, Value

T = TypeVar("T")
_encode = msgspec.json.Encoder().encode

Ids = list[str] | list[int] | list[str | int]
Values = list[str] | list[int] | list[float] | list[Value]


class StateArguments(TypedDict, total=False):
    at: datetime | str | None
    after: str | None


class LookupArguments(StateArguments, total=False):
    """All the fields of a lookup but `query`."""

    terms: Ids | None
    items: Ids | Mapping[str, float] | Mapping[int, float] | None
    min_relevance: float | None
    filter: Mapping[str, Any] | list[dict[str, Any]] | None
    user: Mapping[str, Value | Values] | None
    user_id: str | int | None
    ip: str | None
    user_agent: str | None
    limit: int
    exclude_ads: Ids | None
    exclude_items: Ids | None
    max_per_advertiser: int | None
    max_per_item: int | None
    floor_micros: int | None
    auction: Literal["second_price", "first_price"] | None
    fields: list[str] | None
    rerank: int | None
    context: Mapping[str, Value | Values] | None
    track: bool
    allow_partial: bool


class ListedArguments(LookupArguments, total=False):
    """One of a list of lookups."""

    query: str | None
    distinct: Literal["ad", "item"] | None


class Owners(TypedDict, total=False):
    advertiser_id: str | int | None
    campaign_id: str | int | None
    ad_group_id: str | int | None
    item_id: str | int | None


class PageArguments(Owners, StateArguments, total=False):
    limit: int
    cursor: str | None


class HoldArguments(Owners, total=False):
    ad_id: str | int | None
    reason: str | None
    expires_at: datetime | str | None
    active: bool


def checked(kind: type[T], arguments: object) -> T:
    """The request that these arguments stand for. Raises InputError."""
    try:
        request = msgspec.convert(arguments, kind)
        # The index takes only what could have come as JSON, and Python's text may hold more.
        if isinstance(request, Lookup) and isinstance(request.items, dict):
            _encode(msgspec.structs.replace(request, items=list(request.items)))  # Numbers are slow to print.
        else:
            _encode(request)
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object[:60]!a} is not valid Unicode. Give it in UTF-8.") from None
    except (ValueError, TypeError) as error:
        raise InputError(str(error).replace("$.", "")) from None
    return request


def checked_lookup(arguments: dict[str, Any]) -> Lookup:
    """The same for a search of this process, which checks `items` as it reads them, many times as fast."""
    if type(items := arguments.get("items")) not in (list, dict):
        return checked(Lookup, arguments)
    lookup = checked(Lookup, arguments | {"items": None})
    lookup.items = items
    return lookup


def as_texts(ids: Iterable[str | int]) -> list[str]:
    """A member of a text enum counts by its value, as in JSON, where `str` would give its name."""
    return [each if isinstance(each, str) else str(each) for each in ids]


def one_ad(ad_id: str | int, arguments: StateArguments) -> AdSelection:
    return checked(AdSelection, {**arguments, "column": "ad_id", "id": str(ad_id)})


def page_of_ads(arguments: PageArguments) -> AdSelection:
    rest: dict[str, Any] = dict(arguments)
    column, owner = only_owner({name: rest.pop(name, None) for name in Owners.__annotations__})
    return checked(AdSelection, {**rest, "column": column, "id": owner})
