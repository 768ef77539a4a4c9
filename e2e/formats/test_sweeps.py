"""The op tables and the shrunk architectures, through the XNNPACK delegate."""

from dataclasses import replace

import pytest
from architectures import ARCHITECTURES, gemma2
from table import table_test
from test_ops import CASES

pytestmark = pytest.mark.slow

# ExecuTorch 1.5 writes tanh GELU as the exact one, so test_xnnpack.py has it against the stock runtime instead.
OPS = [case for case in CASES if not case.name.startswith("gelu/tanh")]
# The stock export of this one fixes its batch size, so the runs of other shapes are rightly refused.
MODELS = [replace(case, more=()) if case.name == "ModernBertModel" else case for case in ARCHITECTURES]
# Gemma's activation is that GELU, so here it gets the exact one.
MODELS = [gemma2(hidden_activation="gelu") if case.name == "Gemma2ForCausalLM" else case for case in MODELS]

test_op, test_architecture = (
    table_test([replace(case, lowerings=("stock-xnnpack",)) for case in cases]) for cases in (OPS, MODELS)
)
