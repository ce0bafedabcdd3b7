from typing import get_args

import pytest

from adindex.core.config.connections import ChangeFormat
from adindex.core.config.tables import DATABASES, FileFormat
from adindex.importer.sources.files.formats import FILE_FORMATS
from adindex.importer.sources.registry import SOURCES
from adindex.speed.formats import FORMATS


def test_whatever_the_configuration_can_name_has_a_reader():
    assert set(get_args(FileFormat)) == set(FILE_FORMATS)
    assert set(get_args(ChangeFormat)) == set(FORMATS)
    assert set(DATABASES) <= set(SOURCES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "gb18030"])
@pytest.mark.parametrize(("name", "content"), [("k.csv", '"id"\n1\n'), ("k.jsonl", '{"id": 1}\n')])
def test_each_text_format_drops_the_byte_order_mark_of_any_encoding(read, save, name, content, encoding):
    save(name, f"\ufeff{content}", encoding)
    assert read(name, encoding=encoding).column("id") == ["1"]
