"""The flatbuffer readers are those of the installed ExecuTorch's schemas."""

import pytest

from web.generate_readers import GENERATED, SCHEMAS, generate


@pytest.mark.exports
@pytest.mark.parametrize("name", SCHEMAS)
def test_generated_reader_is_current(name):
    assert (GENERATED / f"{name}.ts").read_text() == generate(SCHEMAS[name]), "run web/generate_readers.py"
