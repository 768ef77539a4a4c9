"""The op tests that ExecuTorch wrote for its own backends, exported from the installed package."""

import random

import pytest
from catalog import build_catalog_case, describe_catalog
from harvest import harvest, modules_in
from suites import listing, tolerances

from webpte.compare import Tolerance

SHARDS = 16
every_shard = pytest.mark.parametrize("shard", range(SHARDS))

WITHOUT_PROGRAMS = {
    # ExecuTorch can't export their ops, which test_quantized.py has under stand-ins.
    *("test_adamw", "test_q4gsw_requant", "test_quantized_linear_backward"),
    # These stop before they write a file.
    *("test_rope_hf", "test_check_quant_params"),
}


@pytest.fixture
def check_catalog(store, check_case, subtests):
    def check(choose):
        catalog = listing(store, describe_catalog)
        assert len(catalog) >= 380
        for op, position, name, atol, rtol in choose(catalog):
            with subtests.test(f"{op} {name}"):
                tolerance = Tolerance(atol, rtol)
                check_case(f"catalog {op} {name}", "stock-vulkan", tolerance, build_catalog_case, op, position)

    return check


def test_catalog_sample(check_catalog):
    check_catalog(lambda catalog: random.Random(0).sample([entry for entry in catalog if entry[1] == 0], 10))


@pytest.mark.slow
@every_shard
def test_catalog(check_catalog, shard):
    check_catalog(lambda catalog: catalog[shard::SHARDS])


@pytest.mark.slow
@every_shard
@pytest.mark.parametrize(
    ("backend", "lowering", "most_per_test"), [("webgpu", "stock-vulkan", None), ("xnnpack", "stock-xnnpack", 1)]
)
def test_stand_alone_op_tests(store, check_suite, backend, lowering, most_per_test, shard, browser, monkeypatch):
    monkeypatch.setitem(vars(browser), "timeout", 1800)  # one attention is 34 GFLOP, minutes for a software adapter
    modules = listing(store, modules_in, f"executorch.backends.{backend}.test.ops")[shard::SHARDS]
    assert modules
    for module in modules:
        check_suite(lowering, harvest, module, most_per_test)
        exported = tolerances(store, harvest, module, most_per_test)
        assert exported or module.rpartition(".")[2] in WITHOUT_PROGRAMS, f"{module} exported nothing"
