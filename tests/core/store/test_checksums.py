import hashlib
import random

import pytest

from adindex.core.store.checksums import describe
from adindex.core.store.manifest import StoredFile


@pytest.mark.parametrize("size", [0, 1, 1 << 18, (3 << 18) + 1])
def test_a_file_is_described_by_all_its_bytes(tmp_path, size):
    content = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(content)
    assert describe(tmp_path / "file") == StoredFile(hashlib.sha256(content).hexdigest(), size)
