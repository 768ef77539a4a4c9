"""Pretrained models as ExecuTorch's guides export them for phones. Their weights are downloaded once."""

import shutil
import tempfile
from itertools import pairwise

import pytest
from exports import export, export_test
from language_models import golden_steps, load_reference, save_shrunk, stock_llama, transformers
from quantizers import static_int8
from references import DYNAMIC, no_worse_than_stock, stock_runs
from table import F, torch
from test_real_models import RELATIVE_L2, build_minilm, first_output

from webpte.exporter.program import Program
from webpte.generation import Generator

pytestmark = pytest.mark.slow

FLAGS_8DA4W = "-kv --use_sdpa_with_kv_cache -X --xnnpack-extended-ops -qmode 8da4w -G 32 -E 4,32"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# "The capital of France is" and " Paris", in SmolLM2's tokens.
QUESTION, ANSWER = [504, 3575, 282, 4649, 314], 7042


def test_minilm(check_case):
    check_case("all-MiniLM-L6-v2", "stock-xnnpack", RELATIVE_L2, build_minilm, "stock-xnnpack")


test_resnet = export_test(
    "stock-xnnpack",
    export(
        "resnet-50 int8",
        lambda: first_output(transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")),
        lambda: F.interpolate(torch.randn(1, 3, 14, 14), 224, mode="bicubic"),
        quantize=static_int8,
        whole=True,
    ),
)


def smollm2():
    model = load_reference(SMOLLM2)
    program = Program(stock_llama(model, FLAGS_8DA4W))
    runs = golden_steps(model, [*QUESTION, ANSWER, 30, 657, 314, 260], [5, 1, 1, 3])
    return {"SmolLM2-135M 8da4w": (program, *no_worse_than_stock(program, runs))}


def shrunk_llama():
    with tempfile.TemporaryDirectory() as folder:
        model = load_reference(save_shrunk("llama", folder))
    program = Program(stock_llama(model, FLAGS_8DA4W))
    calls = [(torch.arange(start, end)[None] + 40, torch.tensor([start])) for start, end in pairwise([0, 5, 6, 7, 10])]
    return {"shrunk Llama 8da4w": (program, stock_runs(program, calls), DYNAMIC)}


def test_shrunk_llama(check_suite, browser):
    for stored in check_suite("stock-xnnpack", shrunk_llama):
        first = stored.runs[0]
        with Generator(browser, stored.pte) as generator:
            assert generator.generate(first.inputs[0][0].tolist(), max_tokens=2).tokens[0] == first.expected[0].argmax()


def test_smollm2(check_suite, browser, tmp_path):
    [stored] = check_suite("stock-xnnpack", smollm2)
    transformers.AutoTokenizer.from_pretrained(SMOLLM2).save_pretrained(tmp_path)
    with Generator(browser, shutil.copy(stored.pte, tmp_path)) as generator:
        assert generator.generate("The capital of France is", max_tokens=3).text.startswith(" Paris.")
