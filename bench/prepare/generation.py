"""Workloads that generate tokens: a checkpoint with generated weights, both sides' files, and the greedy tokens."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from bench.prepare import values
from bench.prepare.peer_language import export_language_forms
from bench.prepare.peer_speech import export_speech_forms
from bench.store import Json
from webpte.exporter import export_pretrained

DECODE_STEPS = 32
CHECKED_TOKENS = 4
#: The least lead of a golden token, in standard deviations of its logits. The peer rounds activations to 8 bits.
LEAD = {"int4": 0.25, "f32": 0.002}


@dataclass(frozen=True)
class Language:
    """A Llama with 4-bit weights."""

    config: dict[str, Any]
    context: int
    prefill: int
    #: The prompts after which decoding is timed. The peer gets only the one that is as long as `prefill`.
    lengths: tuple[int, ...]

    @torch.no_grad()
    def prepare(self, folder: Path) -> Json:
        config = transformers.LlamaConfig(**self.config, tie_word_embeddings=True, max_position_embeddings=self.context)
        with torch.device("meta"):
            model = transformers.LlamaForCausalLM(config).bfloat16()
        model.to_empty(device="cpu").tie_weights()
        values.fill_4bit(model)
        with tempfile.TemporaryDirectory() as checkpoint:
            model.save_pretrained(checkpoint)
            model = transformers.LlamaForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
            cases = {length: list(_language_cases(model, length)) for length in {self.prefill, *self.lengths}}
            del model
            export_pretrained(checkpoint, folder, quantize="int4", context=self.context)
            forms = export_language_forms(Path(checkpoint), folder)
        tasks = {f"prefill of {self.prefill}": {"timed": "first", "tokens": 1, "cases": cases[self.prefill]}}
        for length in self.lengths:
            tasks[f"decode after {length}"] = {"timed": "each", "tokens": 1 + DECODE_STEPS, "cases": cases[length]}
            tasks[f"decode after {length}"]["withoutPeer"] = length != self.prefill
        sizes = {"period": values.GROUPS_PERIOD, "chunk": self.prefill}
        sizes["headSize"] = config.head_dim
        return {"measure": "generation", "precision": "f16", "forms": forms, "tasks": tasks} | sizes


@dataclass(frozen=True)
class Speech:
    """A Whisper in float32."""

    config: dict[str, Any]
    tokens: int

    @torch.no_grad()
    def prepare(self, folder: Path) -> Json:
        config = transformers.WhisperConfig(**self.config, begin_suppress_tokens=None)
        model = transformers.WhisperForConditionalGeneration(config).eval().requires_grad_(False)
        values.fill(model)
        # Small, and from a block of its own: or else the tied head would just match an input token or a position.
        table = model.get_input_embeddings().weight
        table.copy_(values.tile(values.Input("floats", ()).block(0, 2) / 32, table.shape))
        model.get_decoder().embed_positions.weight /= 4
        extractor = transformers.WhisperFeatureExtractor()
        with tempfile.TemporaryDirectory() as checkpoint:
            model.save_pretrained(checkpoint)
            extractor.save_pretrained(checkpoint)
            export_pretrained(checkpoint, folder, context=2 * self.tokens)

        cases, prompt = [], [config.decoder_start_token_id]
        for case in range(2):
            block = values.Input("floats", ()).block(0, case) / 2 / 64**case
            audio = values.tile(block, (extractor.n_samples,)).numpy()
            features = extractor(audio, sampling_rate=extractor.sampling_rate, return_tensors="pt").input_features
            (folder / f"features{case}.bin").write_bytes(features.numpy().tobytes())
            steps = _greedy(model, prompt, None, values.PERIOD, LEAD["f32"], model.get_encoder()(features))
            recording = {"block": block.tolist(), "length": len(audio), "features": f"features{case}.bin"}
            cases.append({"prompt": prompt, "audio": recording, "golden": list(itertools.islice(steps, self.tokens))})
        if all(one == other for one, other in zip(*(case["golden"] for case in cases), strict=False)):
            raise ValueError("the two recordings give the same tokens, so the golden would prove nothing")
        tasks = {f"30 s to {self.tokens} tokens": {"timed": "all", "tokens": self.tokens, "cases": cases}}
        sizes = {"period": values.PERIOD, "chunk": 1}
        forms = export_speech_forms(model, features, 2 * self.tokens, folder)
        return {"measure": "generation", "precision": "f32", "forms": forms, "tasks": tasks} | sizes


def _greedy(model: Any, tokens: list[int], cache: Any, period: int, lead: float, encoded: Any = None) -> Iterator[int]:
    """The next tokens, for as long as each is a clear choice. Tokens that lie `period` apart have the same weights."""
    while True:
        ids = torch.tensor([tokens])
        inputs = {"decoder_input_ids": ids, "encoder_outputs": encoded} if encoded else {"input_ids": ids}
        output = model(**inputs, cache=cache, use_cache=True)
        logits: Tensor = output.logits[0, -1, :period]
        best = logits.topk(2)
        if best.values[0] - best.values[1] < lead * logits.std():
            return
        tokens, cache = [int(best.indices[0])], output.cache
        yield tokens[0]


def _language_cases(model: Any, length: int) -> Iterator[Json]:
    """Two prompts whose last tokens are chosen so that their next tokens are clear, and unlike each other's."""
    shared = torch.randint(model.config.vocab_size, (1, length - 1), generator=torch.Generator().manual_seed(0))
    cache = model(input_ids=shared, use_cache=True, logits_to_keep=1).cache
    firsts: set[int] = set()
    for last in range(values.GROUPS_PERIOD):
        cache.crop(length - 1 - cache.get_seq_length())
        golden = list(
            itertools.islice(_greedy(model, [last], cache, values.GROUPS_PERIOD, LEAD["int4"]), CHECKED_TOKENS)
        )
        if len(golden) == CHECKED_TOKENS and len(set(golden)) > 1 and golden[0] not in firsts:
            firsts.add(golden[0])
            yield {"prompt": [*shared[0].tolist(), last], "golden": golden}
            if len(firsts) == 2:
                return
    raise ValueError(f"found no two prompts of {length} tokens whose next {CHECKED_TOKENS} tokens are clear")
