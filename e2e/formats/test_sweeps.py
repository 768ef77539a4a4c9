"""The op tables and the shrunk architectures, through the XNNPACK delegate."""

from dataclasses import replace

import pytest
from architectures import ARCHITECTURES
from table import table_test
from test_ops import CASES

pytestmark = pytest.mark.slow

test_op, test_architecture = (
    table_test([replace(case, lowerings=("stock-xnnpack",)) for case in cases]) for cases in (CASES, ARCHITECTURES)
)
