"""What `Model.run` takes from Python, and what it refuses."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import sample
from table import torch

import webpte

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def models(store, browser):
    files = {name: sample(store, name).pte for name in ("scale", "add", "lookup")}
    return {name: browser.load(pte) for name, pte in files.items()}


FORMS = {
    "float64": lambda: X.astype(float),
    "float16": lambda: X.astype(np.float16),
    "integers": lambda: X.astype(np.int64),
    "nested lists": X.tolist,
    "column-major": lambda: np.asfortranarray(X),
    "strided": lambda: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda: X[::-1].copy()[::-1],
    "big-endian": lambda: X.astype(">f4"),
    "read-only": lambda: np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
    "requires grad": lambda: torch.tensor(X, requires_grad=True) * 1,
    "bfloat16": lambda: torch.tensor(X).bfloat16(),
    "transposed tensor": lambda: torch.tensor(X.T.copy()).T,
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_work(models, form):
    (output,) = models["scale"].run(FORMS[form]())
    np.testing.assert_array_equal(output, X * 2 + 1, strict=True)
    assert output.flags.writeable


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("add", [X], "2 inputs"),
        ("add", [X, X, X], "2 inputs"),
        ("add", [X, X.T], r"(?i)input 1.*3, ?2"),
        ("add", [X, X[None]], r"(?i)input 1.*1, ?2, ?3"),
        ("add", [X, [[1, 2, 3], [4]]], "Input 1 is not a dense, rectangular array"),
        ("add", [X, "text"], "Input 1 must hold"),
        ("add", [None, X], "Input 0 must hold"),
        ("add", [X * 1j, X], "Input 0 must hold.*complex"),
        ("scale", [np.ones((2, 4))], r"(?i)input 0.*2, ?4"),
        ("lookup", [[0.5, 1.0]], "(?i)input 0"),
        ("lookup", [[0, 4]], "(?i)embedding.*range|range.*embedding"),
        ("lookup", [[0, 2**32 + 1]], "(?i)input 0.*4294967297"),
        ("lookup", [[0, 2**70]], "Input 0 must hold"),
    ],
)
def test_a_wrong_input_is_named_and_the_model_still_works(store, models, name, inputs, message):
    with pytest.raises(webpte.Error, match=message):
        models[name].run(*inputs)
    run = sample(store, name).runs[0]
    np.testing.assert_allclose(models[name].run(*run.inputs)[0], run.expected[0], atol=1e-6)


def test_inputs_by_name(models):
    names = models["add"].input_names()
    np.testing.assert_array_equal(models["add"].run(X, **{names[1]: X})[0], 2 * X)
    with pytest.raises(webpte.Error, match=f"takes {names[1]}, not other"):
        models["add"].run(X, other=X)


def test_one_shape_is_not_a_list_of_shapes(models):
    with pytest.raises(webpte.Error, match="a shape for each input"):
        models["scale"].describe([2, 3])


def test_a_tensor_past_the_limit_is_refused_before_it_is_sent(models):
    with pytest.raises(webpte.Error, match="at most 1 GiB"):
        models["scale"].run(np.broadcast_to(np.float32(1), (1 << 30, 3)))


def test_a_large_tensor_crosses_unchanged(models):
    large = np.random.default_rng(0).integers(1 << 20, size=(1 << 21, 3)).astype(np.float32)
    np.testing.assert_array_equal(models["scale"].run(large)[0], large * 2 + 1)


def test_threads_each_get_their_own_answer(models):
    def error(rows):
        x = np.full((rows, 3), rows, np.float32)
        return np.abs(models["scale"].run(x)[0] - (2 * x + 1)).max()

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(error, range(1, 101))) == [0] * 100


def test_a_model_from_a_pipe(store, browser):
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(sample(store, "scale").pte.read_bytes())
    with open(reading), browser.load(f"/dev/fd/{reading}") as model:
        np.testing.assert_array_equal(model.run(X)[0], X * 2 + 1)


def test_paths_with_spaces_and_accents(store, browser, tmp_path):
    path = tmp_path / "mon modèle #1 (100%)?.pte"
    path.write_bytes(sample(store, "scale").pte.read_bytes())
    with browser.load(path) as model:
        np.testing.assert_array_equal(model.run(X)[0], X * 2 + 1)
    with pytest.raises(webpte.Error, match="closed"):
        model.run(X)
    with pytest.raises(webpte.Error, match=r"Cannot read .*absent\.pte"):
        browser.load(tmp_path / "absent.pte")
