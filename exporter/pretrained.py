"""A transformers checkpoint, from the Hub or a folder, as methods to trace and the files that go beside them."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto
from transformers.utils import cached_file

from webpte.errors import Error
from webpte.exporter.decoding import decoder_methods, encoder_decoder_methods
from webpte.exporter.sources import Source
from webpte.exporter.spectrogram import LogMel

BATCH = 32
CHUNK = 512
_CONTEXTS = {"encoder": 512, "text-to-text": 512, "decoder": 2048, "speech-to-text": 2048}
_HEADS = ("Classification", "QuestionAnswering")
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model", "spiece.model")


class _Text(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any = None) -> Any:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return _results(self.model(input_ids=input_ids, attention_mask=attention_mask, **types))


class _Image(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Any) -> Any:
        return _results(self.model(pixel_values=pixel_values))


class _Tabulated(torch.nn.Module):
    """A function of the distance between two tokens, as a table that its first call fills."""

    table: torch.Tensor

    def __init__(self, function: Any, reach: int) -> None:
        super().__init__()
        self.function, self.reach = function, reach

    def forward(self, distances: torch.Tensor, **options: Any) -> torch.Tensor:
        if not hasattr(self, "table"):
            self.register_buffer("table", self.function(torch.arange(-self.reach, self.reach + 1), **options))
        return self.table[distances + self.reach]


def _tabulate_buckets(model: Any, reach: int) -> None:
    """Relative positions are sorted into buckets by truncating a logarithm, which a GPU may round the other way."""
    for module in list(model.modules()):
        for name in ("_relative_position_bucket", "relative_position_bucket"):
            if hasattr(type(module), name):
                module.buckets = vars(module)[name] = _Tabulated(getattr(module, name), reach)


def _results(output: Any) -> tuple[Any, ...]:
    return tuple(value for key, value in output.items() if key.endswith("logits")) or (output[0],)


class Pretrained:
    """Reads only the configuration until `methods` is called."""

    def __init__(self, source: str, context: int | None = None) -> None:
        self.source = source
        if not self._file("config.json"):
            raise Error(f"{source} is neither a folder nor a model on the Hugging Face Hub with a config.json.", "io")
        self.config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        self._architecture = (self.config.architectures or [""])[0]
        self._has_head = any(head in self._architecture for head in _HEADS)
        self.task, self._loader = self._classify()
        self.generates = self.task in ("decoder", "text-to-text", "speech-to-text")
        self.context = self._choose_context(context)
        if self.generates:
            self._json("generation_config.json")  # transformers passes over a malformed one, and its stop tokens

    def _file(self, name: str) -> Path | None:
        try:
            found = cached_file(self.source, name, _raise_exceptions_for_missing_entries=False)
        except OSError as error:
            raise Error(f"Cannot read {self.source} as a folder or from the Hugging Face Hub: {error}", "io") from error
        return Path(found) if found else None

    def _json(self, name: str) -> Any:
        path = self._file(name)
        try:
            return json.loads(path.read_text("utf-8")) if path else {}
        except ValueError as error:
            raise Error(f"{name} of {self.source} is not JSON: {error}", "bad-file") from error

    def _classify(self) -> tuple[str, Any]:
        kind = self.config.model_type
        if self._has_head:
            loader = getattr(transformers, self._architecture, None) or transformers.AutoModel
        elif kind == "whisper":
            return "speech-to-text", transformers.AutoModelForSpeechSeq2Seq
        elif kind in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES and self.config.is_encoder_decoder:
            return "text-to-text", transformers.AutoModelForSeq2SeqLM
        elif self._architecture == modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(kind):
            return "decoder", transformers.AutoModelForCausalLM
        else:
            loader = modeling_auto.MODEL_MAPPING.get(type(self.config), None)
        takes = getattr(loader, "main_input_name", None)
        if self.config.is_encoder_decoder or takes not in ("input_ids", "pixel_values"):
            raise Error(
                f"{self.source} is a {self._architecture or kind}, not a text encoder, an image model, a language "
                "model or Whisper. Load it yourself and give it to webpte.export with example inputs.",
                "unsupported",
            )
        return "encoder" if takes == "input_ids" else "image-classifier" if self._has_head else "image-encoder", loader

    def _choose_context(self, wanted: int | None) -> int:
        if self.task not in _CONTEXTS:
            if wanted is not None:
                raise Error(f"{self.source} takes images, so it has no context to set.")
            return 0
        config = self.config.get_text_config()
        most = getattr(config, "max_target_positions", None) or getattr(config, "max_position_embeddings", None)
        context = min(_CONTEXTS[self.task], most or _CONTEXTS[self.task]) if wanted is None else wanted
        if not isinstance(context, int) or not 4 <= context <= (most or context):
            raise Error(
                f"The context must be from 4 to {most or 'any number of'} tokens for this model, not {context}."
            )
        return context

    def load(self, dtype: torch.dtype = torch.float32) -> Any:
        # Eager attention is plain arithmetic, which the runtime fuses, and it has every model's extras.
        model, report = self._loader.from_pretrained(
            self.source, dtype=dtype, attn_implementation="eager", output_loading_info=True, trust_remote_code=False
        )
        missing = sorted(key for key in report["missing_keys"] if self._has_head or "pooler" not in key)
        if missing:
            raise Error(f"{self.source} lacks {len(missing)} of the model's weights, such as {missing[0]}.", "bad-file")
        return model.requires_grad_(False)

    def methods(self, model: Any) -> dict[str, Source]:
        chunk, batch = min(CHUNK, self.context), torch.export.Dim("batch", max=BATCH)
        _tabulate_buckets(model, self.context)
        if self.task == "decoder":
            return decoder_methods(model, self.context, chunk)
        if self.generates:
            audio = LogMel(self._extractor(), model.dtype) if self.task == "speech-to-text" else None
            return encoder_decoder_methods(model, self.context, chunk, audio)
        if self.task == "encoder":
            count = 3 if self._has_head and getattr(self.config, "type_vocab_size", 0) > 1 else 2
            sizes = {0: batch, 1: torch.export.Dim("length", max=self.context)}
            inputs = (torch.arange(4, 12).view(2, 4), torch.ones(2, 4).long(), torch.zeros(2, 4).long())
            _Text(model)(*inputs[:count])  # fills any tables
            return {"forward": Source(_Text(model), inputs[:count], None, (sizes,) * count)}
        shape = (2, getattr(self.config, "num_channels", 3), *self._image_size())
        pixels = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        return {"forward": Source(_Image(model), (pixels,), None, ({0: batch},))}

    def _extractor(self) -> Any:
        return transformers.WhisperFeatureExtractor.from_pretrained(self.source)

    def _image_size(self) -> tuple[int, int]:
        settings = self._json("preprocessor_config.json")
        cropped = settings.get("do_center_crop", True) and settings.get("crop_size")
        size = cropped or settings.get("size") or getattr(self.config, "image_size", 224)
        if isinstance(size, dict):
            size = size.get("shortest_edge") or (size["height"], size["width"])
        return (size, size) if isinstance(size, int) else (size[0], size[1])

    def generation(self, model: Any) -> dict[str, Any]:
        """What the generator needs besides the program: web/src/generate/settings.ts describes it."""
        given = model.generation_config
        stops = given.eos_token_id
        settings = {
            "context": self.context,
            "stopTokens": [stops] if isinstance(stops, int) else list(stops or []),
            "banned": list(given.suppress_tokens or []),
            "bannedFirst": list(given.begin_suppress_tokens or []),
        }
        if self.task == "decoder":
            return settings
        first = given.bos_token_id if given.decoder_start_token_id is None else given.decoder_start_token_id
        if first is None:
            raise Error(f"The configuration of {self.source} has no decoder_start_token_id.", "bad-file")
        if self.task == "text-to-text":
            forced = [] if given.forced_bos_token_id is None else [given.forced_bos_token_id]
            return settings | {"start": [first, *forced]}
        languages = {name.strip("<|>"): token for name, token in (getattr(given, "lang_to_id", None) or {}).items()}
        start = [first, "language", given.task_to_id["transcribe"]] if languages else [first]
        plain = [given.no_timestamps_token_id] if hasattr(given, "no_timestamps_token_id") else []
        return settings | {
            "start": start + plain,
            "languages": languages,
            "sampleRate": self._extractor().sampling_rate,
        }

    def files(self) -> dict[str, bytes]:
        paths = {name: self._file(name) for name in ("config.json", "preprocessor_config.json")}
        files = {name: path.read_bytes() for name, path in paths.items() if path}
        if any(map(self._file, _VOCABULARIES)):
            # As transformers builds it, which is not always as the checkpoint stores it.
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.source, trust_remote_code=False)
            rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
            template = {"chat_template": tokenizer.get_chat_template()} if tokenizer.chat_template else {}
            spaces = {"clean_up_tokenization_spaces": False}  # it would rewrite text that has been streamed
            files["tokenizer.json"] = _compact_json(rules)
            files["tokenizer_config.json"] = _compact_json(tokenizer.special_tokens_map | template | spaces)
        return files


def _compact_json(content: Any) -> bytes:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()
