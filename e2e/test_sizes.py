"""A file from `webpte.export` takes only the shapes that it was exported for."""

import numpy as np
import pytest
from table import build, case

import webpte

ROWS = {0: ("rows", 1, 9)}
# The graph has the 8 built in.
MEANS = case(
    "sizes/means",
    lambda x, y, z: (x.sum(1) / x.shape[1], y + 1, z * 2),
    (3, 8),
    (3,),
    (5,),
    dynamic=[ROWS, ROWS, {0: ("length", 4, 6)}],
)


@pytest.fixture(scope="module", params=["portable", "vulkan"])
def stored(store, request):
    return store.get(f"{MEANS.name}-{request.param}", build, MEANS, request.param)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(3, 4), 3, 5], r"Input 0 .* must be float32\[≤9, 8\], but its shape is \[3, 4\]"),
        ([(3, 8), 2, 5], "Input 1 .* dimension 0 is 2, and must equal dimension 0 of input 0, which is 3"),
        ([(3, 8), 3, 3], r"Input 2 .* must be float32\[4…6\], but its shape is \[3\]"),
    ],
    ids=["fixed", "shared", "least"],
)
def test_another_shape_is_refused_and_a_declared_one_runs(stored, browser, shapes, message):
    with browser.load(stored.pte) as model:
        with pytest.raises(webpte.Error, match=message):
            model.run(*map(np.ones, shapes))
        outputs = model.run(np.ones((1, 8)), np.ones(1), np.ones(4))
        assert [output.tolist() for output in outputs] == [[1], [2], [2] * 4]
        assert [spec["least"] for spec in model.signature()["inputs"]] == [[0, 8], [0], [4]]


def test_a_damaged_record_is_refused(stored, browser):
    with pytest.raises(webpte.Error, match="record of the inputs' sizes"):
        browser.load(stored.pte.read_bytes().replace(b'"least": [4]', b'"least": [ ]'))


@pytest.mark.exports
def test_the_stock_runtime_still_runs_the_file(store):
    import torch
    from executorch.runtime import Runtime

    stored = store.get(f"{MEANS.name}-portable", build, MEANS, "portable")
    method = Runtime.get().load_program(stored.pte).load_method("forward")
    assert method.execute([torch.ones(2, 8), torch.ones(2), torch.ones(6)])[2].tolist() == [2] * 6
