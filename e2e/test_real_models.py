"""Pretrained models with their real weights, which are downloaded once: `make test-models`."""

import pytest
from table import nn, torch

import webpte
from webpte.compare import Tolerance

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("lowering", ["portable", "vulkan", "stock-vulkan"])]

RELATIVE_L2 = Tolerance(atol=None, l2=1e-5)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BATCHES = [
    ["A browser can run a neural network.", "So can a phone."],
    ["Hello"],
    ["Short.", "Padding hides behind the attention mask, " * 5, "The third sentence is of middling length."],
]


def first_output(model):
    class FirstOutput(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return self.model(*inputs)[0]

    return FirstOutput()


def build_minilm(lowering):
    from transformers import AutoModel, AutoTokenizer

    from webpte.exporter.golden import golden_runs

    model, tokenizer = first_output(AutoModel.from_pretrained(MINILM)), AutoTokenizer.from_pretrained(MINILM)
    batches = [tokenizer(texts, padding=True, return_tensors="pt") for texts in BATCHES]
    calls = [(batch["input_ids"], batch["attention_mask"]) for batch in batches]
    sizes = {0: torch.export.Dim("batch", min=1, max=8), 1: torch.export.Dim("length", min=2, max=256)}
    program = webpte.export(model, calls[0], dynamic_shapes=((sizes, sizes),), lowering=lowering)
    return program, golden_runs(model, calls)


def build_resnet(lowering):
    from transformers import AutoModelForImageClassification

    from webpte.exporter.golden import golden_runs

    model = first_output(AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"))
    torch.manual_seed(0)
    image = nn.functional.interpolate(torch.randn(1, 3, 14, 14), 224, mode="bicubic")
    return webpte.export(model, (image,), lowering=lowering), golden_runs(model, [(image,)])


def test_minilm(check_case, lowering):
    check_case("all-MiniLM-L6-v2", lowering, RELATIVE_L2, build_minilm, lowering)


def test_resnet(check_case, lowering):
    check_case("resnet-50", lowering, RELATIVE_L2, build_resnet, lowering)
