"""What ad systems call their tables and columns. In each list the likeliest name comes first."""

import re

from adindex.core.model.tables import TABLES

# Where two tables share a noun, the earlier is the likelier.
NOUNS: dict[str, tuple[str, ...]] = {
    "advertisers": ("advertiser", "account", "customer", "client", "seller", "merchant", "shop", "org",
                    "organization", "profile", "user"),
    "campaigns": ("campaign", "plan"),
    "ad_groups": ("adgroup", "group", "unit", "adset", "lineitem"),
    "ads": ("ad", "creative", "banner"),
    "items": ("item", "product", "creative", "sku", "asin"),
    "keywords": ("keyword", "bidword", "word", "criterion", "criteria"),
    "negative_keywords": ("keyword", "word", "negative", "sharedcriterion", "sharedcriteria"),
    "negative_lists": ("negativelist", "keywordlist", "sharedset", "negative", "keyword"),
    "criteria": ("criterion", "criteria", "targeting", "target"),
    "scores": ("score", "quality"),
    "holds": ("hold", "stop", "suspension"),
}  # fmt: skip
# A table that is not listed goes by its own noun.
NOUNS |= {name: (table.noun.replace(" ", ""),) for name, table in TABLES.items() if name not in NOUNS}

COLUMNS = {
    "text": ("keyword_text", "keyword", "bidword", "word", "phrase", "name"),
    "match_type": ("keyword_match_type", "match", "match_mode"),
    "bid_micros": ("cpc_bid_micros", "bid", "bid_amount", "bid_price", "max_cpc", "cpc", "price",
                   "bid_cents"),
    "default_bid_micros": ("cpc_bid_micros", "bid_micros", "default_bid", "default_cpc_bid_amount",
                           "default_cpc", "default_price", "max_cpc", "bid", "default_bid_cents"),
    "timezone": ("time_zone", "tz"),
    "kind": ("advertising_channel_type", "channel", "campaign_type"),
    "starts_at": ("start_time", "start_date", "start_at", "begin_time", "begin_date", "activate_time"),
    "ends_at": ("end_time", "end_date", "end_at", "expire_time"),
    "expires_at": ("expire_time", "until", "end_time"),
    "quality": ("quality_score", "score", "qscore"),
    "bid_adjustments": ("adjustments",),
    "auto_match": ("is_auto_match", "auto_targeting", "automatic_targeting", "is_auto_targeted"),
    "search_text": ("searchable_text", "search_document"),
    "negative_list_id": ("negative_keyword_list_id", "shared_set_id", "keyword_list_id", "list_id"),
    "attribute": ("dimension", "target_type"),
    "value": ("target_value",),
    "negative": ("is_negative", "excluded", "exclude"),
}  # fmt: skip

MODIFIED = (
    "updated_at",
    "modified_at",
    "modification_time",
    "modified_time",
    "last_modified_time",
    "updated_time",
    "updated",
    "valid_from",
    "_fivetran_start",
    "last_updated_date",
    "update_time",
    "gmt_modified",
)
PAYLOAD = ("title", "headline", "name", "description", "url", "final_url", "final_urls", "landing_url",
           "display_url", "image", "image_url")  # fmt: skip

ATTRIBUTES = {"country", "region", "province", "city", "district", "geo", "location", "zipcode", "postcode",
              "continent", "device", "os", "browser", "platform", "carrier", "language", "gender", "age",
              "interest", "tag", "segment", "audience", "zone", "placement", "site", "publisher"}  # fmt: skip
RULE = (
    ("type", "attribute", "field", "dimension"),
    ("comparison", "operator", "op"),
    ("data", "value", "values"),
)
"""The three columns of a table of rules."""
EXCLUSIONS = {"exclude", "excluded", "exclusion", "negative", "blocked", "blocklist", "blacklist", "denylist"}
"""Words in the name of a table whose values must not be served."""
JOINERS = ("logical", "conjunction", "logic")
POSITIONS = ("executionorder", "execution_order", "position", "sequence", "seq", "ordinal")
REPORTS = {"report", "stat", "statistic", "summary", "log", "raw", "performance", "metric"}
MEASURES = ("clicks", "impressions", "cost", "spend", "date_time", "day")

_FILLERS = {"history", "data", "table", "snapshot", "export", "info", "list", "all", "df", "di", "full"}


def words(name: str) -> list[str]:
    """`dim_AdGroups_history` gives dim, ad, group."""
    found = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [word.removesuffix("s") for word in found if word not in _FILLERS]


def attribute_in(column: str) -> str | None:
    """`zone_id` and `ZoneId` target the zone, and `it_tag` the it_tag."""
    name = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)).lower()
    name = re.sub(r"_?(ids?|codes?)$", "", name) if name not in ATTRIBUTES else name
    last = re.sub("ies$", "y", name.rpartition("_")[2])
    return name if {last, last.removesuffix("s")} & ATTRIBUTES and name != "time_zone" else None


def tables_named_like(name: str) -> list[str]:
    """Goes by the last word: `campaign_keywords` holds keywords, and `keyword_report` does not."""
    found = words(name)
    endings = {"".join(found[-1:]), "".join(found[-2:])} - {""}
    if "lineitem" in endings:
        return ["ad_groups"]
    is_negative = any(word.startswith(("neg", "shared")) for word in found)
    unlikely = ("keywords",) if is_negative else ("negative_keywords", "negative_lists")
    return [table for table, nouns in NOUNS.items() if endings & set(nouns) and table not in unlikely]
