"""Reads the usual spelling of targeting quickly, with the result that `canonical_targeting` gives."""

import msgspec

from adindex.core.model.targeting import canonical_targeting


class _Condition(msgspec.Struct, omit_defaults=True, gc=False):
    """A `Condition` with sets, which the decoder rids of repeats and the encoder sorts."""

    any_of: set[str] | None = msgspec.field(default=None, name="in")
    not_in: set[str] | None = None
    min: float | None = None
    max: float | None = None


_Alternative = dict[str, set[str] | _Condition]
_decode = msgspec.json.Decoder(_Alternative | list[_Alternative]).decode
_encode = msgspec.json.Encoder(order="deterministic").encode


def read_targeting(text: str) -> str | None:
    return _plain_rule(text) or canonical_targeting(text)


def _plain_rule(text: str) -> str | None:
    if not text.isascii() or "\\" in text:
        return None
    try:
        decoded = _decode(text)
        if (folded := text.lower()) != text:
            # An operator in capitals is unknown, which shows only before it is folded.
            if _encode(decoded).count(b":") != text.count(":"):
                return None
            decoded = _decode(folded)
    except (msgspec.DecodeError, RecursionError):
        return None
    rule, colons = decoded if isinstance(decoded, list) else [decoded], text.count(":")
    for alternative in rule:
        for name, part in alternative.items():
            if isinstance(part, set):
                alternative[name] = _Condition(part)
                colons += 1
    written = _encode(rule).decode()
    # A key that is repeated, unknown or null is not written, and nor is its colon.
    is_whole = rule and written.count(":") == colons and "{}" not in written
    return written if is_whole and "-0.0" not in written else None
