"""A run that the GPU can't answer rightly is an error that names its op, and the next run works."""

import numpy as np
import pytest
import table
from direct import build, ones

import webpte

FLOATS, LONGS = ones("float32", 3), ones("int64", 3)
MOST = 2**31 - 1
RANGE, FIT = "out of range", "doesn't fit"

# The call, the message, and the values that take the place of the ones in its int64 inputs, or else in all.
REJECTED = {
    "embedding": (("embedding", ones("float32", 3, 2), LONGS), RANGE, [0, 3, 0]),
    "index": (("index.Tensor", FLOATS, [LONGS]), RANGE, [0, -4, 0]),
    "index_select": (("index_select", FLOATS, 0, LONGS), RANGE, [0, -1, 0]),
    "gather": (("gather", FLOATS, 0, LONGS), RANGE, [0, 0, MOST]),
    "index_put": (("index_put", FLOATS, [LONGS], FLOATS), RANGE, [0, 1, 3]),
    "index_copy": (("index_copy", FLOATS, 0, LONGS, FLOATS), RANGE, [0, 1, 3]),
    "scatter": (("scatter.src", FLOATS, 0, LONGS, FLOATS), RANGE, [0, 1, -1]),
    "scatter_add": (("scatter_add", FLOATS, 0, LONGS, FLOATS), RANGE, [3, 1, 0]),
    "repeat_interleave": (("repeat_interleave.Tensor", LONGS), "negative", [1, -1, 2]),
    "add": (("add.Tensor", LONGS, LONGS), FIT, [0, 2**30, 0]),
    "sub": (("sub.Scalar", LONGS, 5), FIT, [0, -MOST, 0]),
    "mul": (("mul.Tensor", LONGS, LONGS), FIT, [0, 2**16, 0]),
    "neg": (("neg", LONGS), FIT, [-MOST - 1, 0, 0]),
    "pow": (("pow.Tensor_Tensor", LONGS, LONGS), FIT, [10, 0, 0]),
    "bitwise_left_shift": (("bitwise_left_shift.Tensor", LONGS, LONGS), FIT, [1, 32, 0]),
    "sum": (("sum.dim_IntList", LONGS, [0]), FIT, [MOST, MOST, 2]),
    "prod": (("prod", LONGS), FIT, [2**16, 2**16, 1]),
    "cumsum": (("cumsum", LONGS, 0), FIT, [MOST, 1, -5]),
    "mm": (("mm", ones("int64", 1, 3), ones("int64", 3, 1)), FIT, [40_000] * 3),
    "_to_copy": (("_to_copy", FLOATS, {"dtype": "int64"}), FIT, [0, 3e9, 0]),
    "remainder": (("remainder.Tensor", LONGS, LONGS), "divided by zero", [1, 0, 1]),
    "div": (("div.Tensor_mode", LONGS, LONGS, {"rounding_mode": "floor"}), "divided by zero", [1, 0, 1]),
    "div by -1": (("div.Scalar_mode", LONGS, -1, {"rounding_mode": "floor"}), FIT, [0, -MOST - 1, 0]),
}
CALLS = {op: call for op, (call, _, _) in REJECTED.items()} | {"bits": ("view.dtype", FLOATS, {"dtype": "int32"})}


@pytest.fixture(scope="module")
def model(store, request):
    stored = store.get("rejected-runs", build, CALLS)
    with request.getfixturevalue("browser").load(stored.pte) as model:
        yield model


def inputs_of(model, method, values):
    specs = model.methods[method]["inputs"]
    changed = "int64" if any(spec["dtype"] == "int64" for spec in specs) else "float32"
    ordinary = [np.ones(spec["shape"], spec["dtype"]) for spec in specs]
    return [np.reshape(values, x.shape).astype(changed) if x.dtype == changed else x for x in ordinary]


@pytest.mark.parametrize("op", REJECTED)
def test_rejected(op, model):
    _, message, values = REJECTED[op]
    with pytest.raises(webpte.Error, match=f"{op.split()[0]}.*{message}"):
        model.run(*inputs_of(model, op, values), method=op)
    assert model.run(*inputs_of(model, op, [1, 1, 1]), method=op)


def test_wide_input_is_not_cut_to_its_low_word(model):
    with pytest.raises(webpte.Error, match="4294967301"):
        model.run(np.array([2**32 + 5, 0, 0]), method="sub")


def test_a_range_past_32_bits_is_refused(store, browser):
    stored = store.get("wide-range", build, {"forward": ("arange.start_step", 0, 2**33, MOST)})
    with pytest.raises(webpte.Error, match=f"arange.*{FIT}"):
        browser.load(stored.pte)


SCALED = table.case("wide scalar", lambda x: x * (x.shape[0] * 2**30), [1, 1], dynamic=[{0: ("n", 1, 9)}])


def test_a_wide_number_from_the_host_is_not_cut_to_its_low_word(store, request):
    stored = store.get("wide-scalar", table.build, SCALED, "portable")
    with request.getfixturevalue("browser").load(stored.pte) as model:
        assert model.run(np.array([1]))[0] == 2**30
        with pytest.raises(webpte.Error, match=f"{5 * 2**30} {FIT}"):
            model.run(np.ones(5, np.int64))


def test_results_at_the_edge_are_not_rejected(model):
    assert model.run(np.array([MOST, -MOST, MOST]), method="sum")[0] == MOST
    assert model.run(np.array([2**16, 0, 2**16]), method="prod")[0] == 0
    assert model.run(np.array([-MOST + 4, 0, 0]), method="sub")[0][0] == -MOST - 1


def test_bits_can_be_viewed_as_another_dtype(model):
    x = np.array([1.0, -2.5, np.inf], np.float32)
    np.testing.assert_array_equal(model.run(x, method="bits")[0], x.view(np.int32))
