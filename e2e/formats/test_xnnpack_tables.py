"""The op tables and the shrunk architectures, through the XNNPACK delegate."""

from dataclasses import replace

import numpy as np
import pytest
from architectures import FOR_STOCK_LOWERINGS, gemma2
from table import build, table_test
from test_ops import CASES
from test_xnnpack import BOTH_WAYS, kernels_of

import webpte

pytestmark = pytest.mark.slow

# ExecuTorch 1.5 writes tanh GELU as the exact one, so test_xnnpack.py has it against the stock runtime instead.
OPS = [case for case in CASES if not case.name.startswith("gelu/tanh")]
# The stock export of this one bounds the batch by the example's, which its last run exceeds.
MODELS = [replace(case, more=case.more[:1]) if case.name == "ModernBertModel" else case for case in FOR_STOCK_LOWERINGS]
# Gemma's activation is that GELU, so here it gets the exact one.
MODELS = [gemma2(hidden_activation="gelu") if case.name == "Gemma2ForCausalLM" else case for case in MODELS]

test_op, test_architecture = (
    table_test([replace(case, lowerings=("stock-xnnpack",)) for case in cases]) for cases in (OPS, MODELS)
)


@pytest.mark.parametrize("case", MODELS, ids=lambda case: case.name)
def test_an_architecture_fuses_as_it_does_undelegated(case, store, browser):
    stored = [store.get(f"{case.name}-{lowering}", build, case, lowering) for lowering in BOTH_WAYS]
    shapes = [given.shape for given in stored[0].runs[0].inputs]
    plain, delegated = (kernels_of(browser, each.pte, shapes) for each in stored)
    del plain["map"], delegated["map"]  # the lowerings spell masks and positions differently
    assert delegated == plain


def test_a_batch_beyond_the_bound_that_the_export_lowered_is_refused(store, browser):
    [case] = [case for case in MODELS if case.name == "ModernBertModel"]
    stored = store.get(f"{case.name}-stock-xnnpack", build, case, "stock-xnnpack")
    with browser.load(stored.pte) as model, pytest.raises(webpte.Error, match="≤2, ≤40"):
        model.run(*np.ones((2, 3, 7), "int64"))
