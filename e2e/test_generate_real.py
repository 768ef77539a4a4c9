"""Real checkpoints against transformers, and what quantizing costs them. Speech is synthesized by espeak-ng."""

import io
import json
import subprocess
import wave
from pydoc_data.topics import topics

import numpy as np
import pytest
from language_models import expected_of, export_case, golden_steps, greedy, load_reference, transformers
from table import torch

from webpte.check import check_runs
from webpte.generation import Generator

pytestmark = pytest.mark.slow

SMOLLM, T5, WHISPER = "HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small", "openai/whisper-tiny"
QUESTION = [
    {"role": "system", "content": "Be helpful."},
    {"role": "user", "content": "Describe the capital of France."},
]
SENTENCE = "translate English to German: The old house at the end of the street has a wonderful garden with many trees."
SPOKEN = "Thank you very much for listening to this computer program."
TOKENS = 32
TEXTS = ["Hello,  world!\n\tTabs", " naïve café 12345", "日本語 🙂👍🏽", "it's <|im_end|> </s> done."]


def described(name, model, prompt, inputs, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = greedy(model, inputs, TOKENS, **options)
    decode = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
    text = tokenizer.decode(tokens, **decode)
    return {"prompt": prompt, "tokens": tokens, "text": text, "encoded": [tokenizer.encode(each) for each in TEXTS]}


def build_chat(quantize):
    model, tokenizer = load_reference(SMOLLM, quantize), transformers.AutoTokenizer.from_pretrained(SMOLLM)
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    expected, runs = described(SMOLLM, model, QUESTION, prompt), golden_steps(model, prompt[0].tolist(), [4, 1])
    return export_case(SMOLLM, expected, quantize=quantize), runs


def build_translation():
    inputs = transformers.AutoTokenizer.from_pretrained(T5)(SENTENCE, return_tensors="pt").input_ids
    return export_case(T5, described(T5, load_reference(T5), SENTENCE, inputs)), []


def synthesize(text):
    from scipy.signal import resample_poly

    spoken = subprocess.run(
        ["espeak-ng", "--stdout", "-v", "en-us", "-s", "140", text], capture_output=True, check=True
    )
    with wave.open(io.BytesIO(spoken.stdout)) as sound:
        samples = np.frombuffer(sound.readframes(len(spoken.stdout)), "<i2") / 32768
        return resample_poly(samples, 16000, sound.getframerate()).astype("f4")


def build_transcription():
    audio = synthesize(SPOKEN)
    extract = transformers.WhisperFeatureExtractor.from_pretrained(WHISPER)
    features = extract(audio, sampling_rate=16000, return_tensors="pt").input_features
    expected = described(WHISPER, load_reference(WHISPER), {"audio": audio.tolist()}, features, task="transcribe")
    return export_case(WHISPER, expected), []


@pytest.mark.parametrize(
    ("build", "arguments", "words"),
    [
        pytest.param(build_chat, [None], "Paris", id="smollm2"),
        pytest.param(build_chat, ["int4"], "Paris", id="smollm2-int4"),
        pytest.param(build_translation, [], "Haus", id="t5"),
        pytest.param(build_transcription, [], SPOKEN, id="whisper"),
    ],
)
def test_tokens_equal_transformers(build, arguments, words, store, request):
    stored = store.get(request.node.callspec.id, build, *arguments)
    expected, browser = expected_of(stored), request.getfixturevalue("browser")
    assert words in expected["text"]
    browser.timeout = 1800
    with Generator(browser, stored.pte.parent) as generator:
        encode = "({ generator }, texts) => texts.map((text) => generator.tokenizer.encode(text))"
        assert generator.model.evaluate(encode, TEXTS) == expected["encoded"]
        assert not [
            each.problem for run in check_runs(generator.model, stored.runs, None) for each in run if each.problem
        ]
        answer = generator.generate(expected["prompt"], max_tokens=TOKENS)
    assert answer.tokens == expected["tokens"]
    assert answer.text == expected["text"]


@pytest.mark.exports
def test_quantization_loss():
    """Prints the figures of docs/generate.md. The text is the start of eight topics of Python's language reference."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    names = ["assignment", "attribute-access", "calls", "comparisons", "exceptions", "execmodel", "objects", "types"]
    tokens = torch.tensor([tokenizer.encode(" ".join(topics[name].split()))[:256] for name in names])
    figures, original = {}, None
    for scheme in (None, "int8", "int4"):
        predicted = load_reference(SMOLLM, scheme)(tokens).logits[:, :-1].log_softmax(-1)
        original = predicted if original is None else original
        figures[scheme] = {
            "perplexity": predicted.gather(2, tokens[:, 1:, None]).mean().neg().exp().item(),
            "divergence": (original.exp() * (original - predicted)).sum(-1).mean().item(),
            "same choice": (original.argmax(-1) == predicted.argmax(-1)).float().mean().item(),
        }
    print(json.dumps(figures, indent=1))
    assert 0 < figures["int8"]["divergence"] < 0.02
    assert figures["int8"]["divergence"] < figures["int4"]["divergence"] < 0.25
