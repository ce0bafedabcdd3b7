"""How a keyword fits in 16 bytes.

`match` is its key and then three bits of match type. A bid too large for `bid` is in `large_bid_codes`, and
`bid` then holds NO_BID minus its number there. Payloads are rare, so they have an array of their own.
"""

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner
from adindex.core.index.packing import NO_BID

MATCH_TYPE_BITS = 3
MATCH_TYPE_MASK = (1 << MATCH_TYPE_BITS) - 1
LARGEST_PLAIN_BID = (1 << 31) - 1


@inner
def keyword_bid(arrays: Arrays, keyword: int) -> int:
    bid = arrays.keywords[keyword]["bid"]
    return int(bid if bid >= NO_BID else arrays.large_bid_codes[NO_BID - bid])


@inner
def keyword_match_type(arrays: Arrays, keyword: int) -> int:
    return int(arrays.keywords[keyword]["match"] & MATCH_TYPE_MASK)


@inner
def keyword_payload(arrays: Arrays, keyword: int) -> int:
    payloads = arrays.keyword_payloads
    return int(payloads[keyword] if keyword < len(payloads) else np.int32(0))
