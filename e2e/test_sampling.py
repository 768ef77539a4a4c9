"""The sampler and the text stream, on a model whose logits are a row of a table, chosen by the position."""

import json
import tempfile
from collections import Counter

import numpy as np
import pytest
from language_models import Folder, save_shrunk
from table import as_module, torch

import webpte
from webpte.generation import Generator

SPAN = 500  # positions that share a row
TEXT = "é🙂 a"
COUNT = 1101  # more than one round of the kernel's threads


def rows():
    """Eight likely tokens, some of them very close, and a tail. Then rows that are hard to choose from."""
    spread = np.random.default_rng(0).uniform(-14, -8, COUNT).astype("f4")
    spread[[1100, 0, 513, 77, 1024, 300, 8, 999]] = [1.0, 0.5, 1e-6, 0.0, -0.5, -0.500001, -1.0, -1.5]
    tied = np.full(COUNT, -np.inf, "f4")
    tied[[1099, 260, 261]] = -3e38
    return np.stack([spread, tied, np.where(np.arange(COUNT) == 700, np.nan, spread), np.full(COUNT, -np.inf, "f4")])


def build():
    from webpte.exporter.pretrained import Pretrained

    with tempfile.TemporaryDirectory() as folder:
        files = Pretrained(str(save_shrunk("llama", folder))).files()
    from tokenizers import Tokenizer

    spelt = np.eye(COUNT, dtype="f4")[Tokenizer.from_str(files["tokenizer.json"].decode()).encode(TEXT).ids]
    table = torch.from_numpy(np.concatenate([rows(), spelt]))
    row_at = torch.cat([torch.arange(4).repeat_interleave(SPAN), torch.arange(4, len(table))])

    module = as_module(lambda tokens, at, table, row_at: table[row_at[at + tokens.shape[1] - 1]], [table, row_at])
    example, lengths = (torch.zeros(1, 2).long(), torch.tensor([0])), {1: torch.export.Dim("length", max=512)}
    program = webpte.export(module, example, dynamic_shapes=((lengths, None),))
    manifest = {"version": 1, "task": "decoder", "files": [], "generation": {"context": len(row_at) + 1}}
    return Folder(files | {"model.pte": program.pte, "webpte.json": json.dumps(manifest).encode()}), []


@pytest.fixture(scope="module")
def stored(store):
    return store.get("sampling", build)


@pytest.fixture(scope="module")
def generator(stored, browser):
    with Generator(browser, stored.pte.parent) as generator:
        yield generator


def draw(generator, row, count, **options):
    return generator.generate([0] * (row * SPAN + 1), max_tokens=count, **options).tokens


def probabilities(logits, temperature, top_k=COUNT, top_p=1.0):
    """As transformers applies them: the temperature, then top-k, then top-p on what is left."""
    order = np.argsort(-logits, kind="stable")[:top_k]
    weights = np.exp((logits[order].astype(float) - logits.max()) / temperature)
    kept = (np.cumsum(weights) - weights) < top_p * weights.sum()
    return dict(zip(order[kept].tolist(), weights[kept] / weights[kept].sum(), strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1.0},
        {"temperature": 0.4},
        {"temperature": 2.0, "top_k": 3},
        {"temperature": 2.0, "top_k": 5},
        {"temperature": 1.0, "top_p": 0.7},
        {"temperature": 1.0, "top_k": 4, "top_p": 0.62},
    ],
    ids=str,
)
def test_draws_follow_the_distribution(generator, options):
    draws = 300
    expected, seen = probabilities(rows()[0], **options), Counter(draw(generator, 0, draws, seed=1, **options))
    assert seen.keys() <= expected.keys()
    for token, share in expected.items():
        assert abs(seen[token] - draws * share) <= 3.5 * np.sqrt(draws * share * (1 - share)) + 2, token


def test_a_high_temperature_reaches_the_whole_vocabulary(generator):
    tokens = draw(generator, 0, 200, temperature=1e6, seed=1)
    assert max(tokens) < COUNT
    assert len(set(tokens)) > 170
    assert np.bincount(np.array(tokens) * 4 // COUNT).min() > 30


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 1e-30},
        {"temperature": 1e-4},
        {"temperature": 9, "top_k": 1},
        {"temperature": 9, "top_p": 1e-12},
    ],
    ids=str,
)
def test_narrow_choices_are_greedy(generator, options):
    assert draw(generator, 0, 5, **options) == [1100] * 5


def test_a_seed_decides_the_draws(generator):
    first, again, *others = (
        draw(generator, 0, 24, temperature=1, seed=seed) for seed in (7, 7, 8, 7 + 2**32, None, None)
    )
    assert first == again
    assert len({tuple(each) for each in [first, *others]}) == 5


def test_ties_and_minus_infinity(generator):
    assert draw(generator, 1, 2) == [260, 260]
    assert set(draw(generator, 1, 40, temperature=1, top_k=50, top_p=0.9, seed=1)) == {260, 261, 1099}


@pytest.mark.parametrize("row", [2, 3])
@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_allow_no_choice(generator, row, temperature):
    with pytest.raises(webpte.Error, match="NaN or infinite"):
        draw(generator, row, 3, temperature=temperature)


def test_a_character_comes_whole(generator):
    assert list(generator.stream([0] * (4 * SPAN + 1), max_tokens=len(TEXT.encode()))) == list(TEXT)
