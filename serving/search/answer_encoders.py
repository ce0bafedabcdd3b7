"""The two forms of a search's hits: JSON for HTTP, and objects for Python."""

from typing import Any

import msgspec

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit.precompile import precompile
from adindex.core.index.packing import DISPLAY
from adindex.serving.protocol.answer_size import MAX_ANSWER_BYTES, too_large
from adindex.serving.protocol.messages import Ad, too_slow
from adindex.serving.search.kernel.ad_objects import make_ads, prepare_objects
from adindex.serving.search.kernel.json_writer import write_json
from adindex.serving.search.kernel.recent_ads import MOST_KEPT, keep_ads, prepare_recent_ads, recall_ads

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class AnswerEncoders:
    """Each method takes the number of hits that the last search of these arrays found."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._address, self._used = arrays.address, arrays.used
        self._write_json, self._make_ads = precompile(write_json), precompile(make_ads)
        self._recall_ads, self._keep_ads = precompile(recall_ads), precompile(keep_ads)
        self._answer = arrays["answer"].data
        self._doubles_used = arrays["request"]["hit_doubles"]
        prepare_objects(arrays)
        self._kind = arrays["request"]["kind"].data
        self._recent_ads = prepare_recent_ads(arrays)

    def to_json(self, count: int) -> bytes:
        if not count:
            return b"[]"
        doubles = _encode(self._arrays["hit_doubles"][: self._doubles_used.item(0)].tolist())
        return self._write(count, id(doubles)).tobytes()

    def to_objects(self, count: int) -> list[Ad]:
        if not count:
            return []
        may_be_kept = self._kind[0] == DISPLAY and count <= MOST_KEPT and not self._used["fields"]
        if may_be_kept:
            copies: list[Any] = [None] * count
            if self._recall_ads(self._address, count, copies):
                return copies
        ads: list[Ad] = _decode(self._write(count, 0))
        self._make_ads(self._address, count, ads)
        if may_be_kept:
            self._keep_ads(self._address, count, ads, self._recent_ads)
        return ads

    def _write(self, count: int, doubles: int) -> memoryview:
        while (size := self._write_json(self._address, count, doubles)) < 0:
            self._arrays.reserve("answer", -size)
            self._answer = self._arrays["answer"].data
        if not 0 < size <= MAX_ANSWER_BYTES:
            raise too_large() if size else too_slow()
        return self._answer[:size]
