"""Pretrained and shrunk transformers models as stored cases: an exported folder, with what transformers makes of it.

A case's runs hold fp64 logits from the model with no cache at all, and its expected.json transformers' greedy tokens.
"""

import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from table import Lazy, nn, torch

from webpte.exporter import export_pretrained

transformers = Lazy("transformers")

CONTEXT = 48
VOCABULARY = 263  # more than the tokenizer's, and no multiple of 4
CHAT_TEMPLATE = (
    "{% for message in messages %}<s>{{ message.role[0] }}{{ message.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<s>a{% endif %}"
)

_IDS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_BLOCK = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 4}
_DECODER = _IDS | _BLOCK | {"num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": CONTEXT}
_WINDOWED = {"num_hidden_layers": 2, "sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
_SIDES = {"layers": 1, "attention_heads": 4, "ffn_dim": 96}
_BOTH = _IDS | {"d_model": 64} | {f"{side}_{key}": _SIDES[key] for side in ("encoder", "decoder") for key in _SIDES}
_LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 32.0, "original_max_position_embeddings": 16}

SHRUNK = {
    "llama": ("LlamaForCausalLM", _DECODER | {"num_hidden_layers": 2, "tie_word_embeddings": True}),
    "llama3": (
        "LlamaForCausalLM",
        _DECODER | {"rope_parameters": _LLAMA3_ROPE | {"low_freq_factor": 1.0, "high_freq_factor": 4.0}},
    ),
    "long": ("LlamaForCausalLM", _DECODER | {"max_position_embeddings": 4096}),
    # Its tied table is larger than a binding may be by default, even in int8.
    "wide": ("LlamaForCausalLM", _DECODER | {"vocab_size": 66_000, "hidden_size": 2048, "tie_word_embeddings": True}),
    "qwen2": ("Qwen2ForCausalLM", _DECODER),
    "qwen3": ("Qwen3ForCausalLM", _DECODER | {"head_dim": 32}),
    "gemma2": ("Gemma2ForCausalLM", _DECODER | _WINDOWED | {"attn_logit_softcapping": 1.0}),
    "gemma3": ("Gemma3ForCausalLM", _DECODER | _WINDOWED | {"num_key_value_heads": 1, "tie_word_embeddings": False}),
    "gpt2": ("GPT2LMHeadModel", _IDS | {"n_embd": 64, "n_layer": 1, "n_head": 4, "n_positions": CONTEXT}),
    "t5": (
        "T5ForConditionalGeneration",
        _IDS | {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 1, "num_heads": 4, "decoder_start_token_id": 0},
    ),
    "bart": (
        "BartForConditionalGeneration",
        _BOTH | {"max_position_embeddings": CONTEXT, "decoder_start_token_id": 2, "forced_eos_token_id": None},
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        _BOTH | {"max_source_positions": 50, "max_target_positions": CONTEXT, "decoder_start_token_id": 250},
    ),
    "bert": ("BertForMaskedLM", _IDS | _BLOCK | {"max_position_embeddings": CONTEXT}),
    "bert-classifier": ("BertForSequenceClassification", _IDS | _BLOCK | {"max_position_embeddings": CONTEXT}),
    "mpnet": ("MPNetModel", _IDS | _BLOCK | {"max_position_embeddings": CONTEXT}),
    "vit": ("ViTForImageClassification", _BLOCK | {"image_size": 16, "patch_size": 4}),
    "resnet": ("ResNetForImageClassification", {"embedding_size": 8, "hidden_sizes": [32], "depths": [1]}),
    "mamba": ("MambaForCausalLM", _IDS | {"hidden_size": 16, "num_hidden_layers": 1}),
}
_GENERATION = {
    "bart": {"forced_bos_token_id": 1},
    "whisper": {
        "is_multilingual": True,
        "lang_to_id": {"<|en|>": 251, "<|fr|>": 252, "<|de|>": 253},
        "task_to_id": {"transcribe": 254, "translate": 255},
        "no_timestamps_token_id": 262,
        "suppress_tokens": [*range(3, 200, 2), *range(250, 263)],
        "begin_suppress_tokens": [*range(2, 250, 4)],
        "_from_model_config": False,
    },
}


def save_shrunk(family, folder):
    """Weights are large enough that every part of the model shows in its tokens."""
    architecture, settings = SHRUNK[family]
    model_class = getattr(transformers, architecture)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**settings))
    for name, weight in model.named_parameters():
        weight.data = torch.randn_like(weight) * 0.2 + (weight.ndim == 1 and name.endswith("weight"))
    for key, value in _GENERATION.get(family, {}).items():
        setattr(model.generation_config, key, value)
    model.save_pretrained(folder)
    if family == "whisper":
        transformers.WhisperFeatureExtractor(chunk_length=1).save_pretrained(folder)
    elif family == "llama":
        _byte_tokenizer().save_pretrained(folder)
    return folder


def _byte_tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    symbols = ["<pad>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    rules = Tokenizer(models.BPE({symbol: token for token, symbol in enumerate(symbols)}, []))
    rules.pre_tokenizer, rules.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=rules, chat_template=CHAT_TEMPLATE, **special)


def load_reference(source, quantize=None, context=None):
    """The checkpoint, holding the values that its quantized weights stand for. They are unpacked here, afresh."""
    from webpte.exporter.pretrained import Pretrained
    from webpte.exporter.quantize import quantize_weights
    from webpte.exporter.trace import trace

    pretrained = Pretrained(str(source), context)
    model = pretrained.load()
    if quantize:
        methods = pretrained.methods(pretrained.load()).values()
        programs = [trace(module, args, dynamic_shapes=shapes) for module, args, _, shapes in methods]
        names = [dict(program.graph_signature.inputs_to_parameters) for program in programs]
        quantize_weights(programs, quantize)
        for program, parameters in zip(programs, names, strict=True):
            unpack_into(model, program, {key: name.removeprefix("model.") for key, name in parameters.items()})
    return model


def unpack_into(model, program, parameters):
    for key, name in parameters.items():
        if f"{key}_integers" in program.state_dict:
            levels, scales = (program.state_dict[f"{key}_{part}"].data for part in ("integers", "scales"))
            if levels.dtype == torch.uint8:
                levels = torch.stack([levels >> 4, levels & 15], -1).flatten(1).float() - 8
            rows = (
                levels.view(len(levels), scales.numel() // len(levels), -1) * scales.view(len(levels), -1, 1)
            ).flatten(1)
            unpacking = next(iter(next(n for n in program.graph.nodes if n.name == f"{key}_integers").users))
            is_transposed = any("permute" in str(user.target) for user in unpacking.users)
            weight = model.get_parameter(name)
            weight.data.copy_(rows.T if is_transposed else rows.view(weight.shape))


def golden_steps(model, tokens, lengths, source=None, native=None):
    """The runs that feed `tokens` in pieces of these lengths."""
    from webpte.exporter.golden import golden_runs

    class Uncached(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, tokens, *source):
            source = [each.to(self.model.dtype) if each.is_floating_point() else each for each in source]
            inputs = {"decoder_input_ids": tokens} if source else {"input_ids": tokens}
            return self.model(*source, **inputs, use_cache=False).logits[:, -1].float()

    ends = np.cumsum(lengths).tolist()
    calls = [(torch.tensor([tokens[:end]]), *([] if source is None else [source])) for end in ends]
    extra = [np.array([source.shape[1]])] if source is not None and not source.is_floating_point() else []
    runs = golden_runs(Uncached(model), calls, native=native and Uncached(native))
    return [
        replace(run, inputs=[np.array([tokens[end - length : end]]), np.array([end - length]), *extra])
        for run, end, length in zip(runs, ends, lengths, strict=True)
    ]


def golden_encoding(model, given, features, native=None):
    from webpte.exporter.golden import golden_runs

    class Encoder(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, source):
            return self.model.get_encoder()(source.to(self.model.dtype) if source.is_floating_point() else source)[
                0
            ].float()

    [run] = golden_runs(Encoder(model), [(features,)], native=native and Encoder(native))
    return replace(run, inputs=[given], method="encode")


def greedy(model, inputs, count, **options):
    """transformers' new tokens, up to a stop token."""
    settings = model.generation_config
    tokens = model.generate(inputs, max_new_tokens=count, do_sample=False, num_beams=1, **options)[0].tolist()
    if model.config.model_type != "whisper":  # whose start is left out already
        tokens = (
            tokens[1 + bool(settings.forced_bos_token_id) :]
            if model.config.is_encoder_decoder
            else tokens[inputs.shape[1] :]
        )
    return [token for token in tokens if token not in np.ravel(settings.eos_token_id)]


def chirp(samples):
    time = np.arange(samples) / 16000
    return (0.3 * np.sin(2000 * time * (1 + time)) + np.random.default_rng(0).normal(0, 0.01, samples)).astype("f4")


@dataclass(frozen=True)
class Folder:
    """Stands in for a Program, to store other files beside the .pte."""

    files: dict[str, bytes]
    data = ()

    def save(self, path):
        path.parent.mkdir()
        for name, content in self.files.items():
            path.with_name(name).write_bytes(content)


def export_case(source, expected, **options):
    with tempfile.TemporaryDirectory() as folder:
        files = {path.name: path.read_bytes() for path in export_pretrained(source, folder, **options).iterdir()}
    return Folder(files | {"expected.json": json.dumps(expected).encode()})


def build_shrunk(family, quantize=None, precision="f32"):
    with tempfile.TemporaryDirectory() as folder:
        source = save_shrunk(family, folder)
        model, native = load_reference(source, quantize, CONTEXT), None
        if precision == "f16":
            native = type(model).from_pretrained(source, dtype=torch.float16, attn_implementation="eager")
            model.load_state_dict(native.state_dict())
        tokens = np.random.default_rng(0).integers(3, 250, 20).tolist()
        prompt = tokens * 2 if model.config.is_encoder_decoder else tokens[:7]
        inputs, runs = torch.tensor([prompt]), []
        if family == "whisper":
            extract = transformers.WhisperFeatureExtractor.from_pretrained(source)
            prompt, inputs = None, extract(chirp(12000), sampling_rate=16000, return_tensors="pt").input_features
            runs = [golden_encoding(model, np.pad(chirp(12000), (0, 4000))[None], inputs, native)]
        elif model.config.is_encoder_decoder:
            runs = [golden_encoding(model, inputs.numpy(), inputs, native)]
        runs += golden_steps(model, tokens, [5, 1, 1, 12, 1], inputs if runs else None, native)
        task = {"task": "transcribe"} if family == "whisper" else {}
        expected = {"prompt": prompt, "tokens": greedy(model, inputs, 16, **task)}
        if family == "whisper":
            expected["languages"] = {code: greedy(model, inputs, 16, language=code) for code in ("en", "fr", "de")}
        if family == "llama":
            expected |= _texts(model, transformers.AutoTokenizer.from_pretrained(source))
        return export_case(source, expected, quantize=quantize, precision=precision, context=CONTEXT), runs


def build_large(family, length, quantize):
    with tempfile.TemporaryDirectory() as folder:
        source = save_shrunk(family, folder)
        model = load_reference(source, quantize)
        tokens = np.random.default_rng(0).integers(3, model.config.vocab_size, length).tolist()
        tokens[-2] = model.config.vocab_size - 1
        expected = {"prompt": tokens, "tokens": greedy(model, torch.tensor([tokens]), 4)}
        lengths = [len(piece) for piece in np.array_split(tokens[:-1], length // 500 + 1)]
        runs = golden_steps(model, tokens, [*lengths, 1])
        return export_case(source, expected, quantize=quantize, context=length + 4), runs


def _texts(model, tokenizer):
    chat = [{"role": "user", "content": "Hé 🙂"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    return {"chat": chat, "chat prompt": prompt[0].tolist(), "chat tokens": greedy(model, prompt, 8)}


def expected_of(stored):
    return json.loads(stored.pte.with_name("expected.json").read_bytes())


def stock_llama(model, flags, context=CONTEXT, neighbours=False):
    """A transformers Llama through ExecuTorch's own exporter. With `neighbours`, rotary pairs are as Meta has them."""
    from executorch.examples.models.llama import export_llama_lib
    from executorch.extension.llm.export.config.llm_config import LlmConfig

    config = model.config
    renamed = {
        "model.": "",
        "embed_tokens": "tok_embeddings",
        "lm_head": "output",
        "input_layernorm": "attention_norm",
        "post_attention_layernorm": "ffn_norm",
        **{f"self_attn.{part}_proj": f"attention.w{part}" for part in "qkvo"},
        **{f"mlp.{part}_proj": f"feed_forward.w{number}" for number, part in enumerate(["gate", "down", "up"], 1)},
    }
    weights = {}
    for name, weight in model.state_dict().items():
        if neighbours and name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).flatten(0, 2)
        for old, new in renamed.items():
            name = name.replace(old, new)
        weights[name] = weight
    parameters = {
        "dim": config.hidden_size,
        "hidden_dim": config.intermediate_size,
        "n_layers": config.num_hidden_layers,
        "n_heads": config.num_attention_heads,
        "n_kv_heads": config.num_key_value_heads,
        "vocab_size": config.vocab_size,
        "norm_eps": config.rms_norm_eps,
        "rope_theta": config.rope_parameters["rope_theta"],
        "use_hf_rope": not neighbours,
    }
    with tempfile.TemporaryDirectory() as folder:
        torch.save(weights, Path(folder, "weights.pt"))
        Path(folder, "params.json").write_text(json.dumps(parameters))
        metadata = json.dumps({"get_eos_ids": [config.eos_token_id]})
        arguments = f"-c {folder}/weights.pt -p {folder}/params.json -o {folder} -n {folder}/model.pte -d fp32 {flags}"
        arguments += f" --model smollm2 --max_seq_length {context // 4} --max_context_length {context}"
        parsed = export_llama_lib.build_args_parser().parse_args([*arguments.split(), "--metadata", metadata])
        export_llama_lib.export_llama(LlmConfig.from_args(parsed))
        return Path(folder, "model.pte").read_bytes()


def build_stock(flags, neighbours=False):
    with tempfile.TemporaryDirectory() as folder:
        model = load_reference(save_shrunk("llama", folder))
    tokens = np.random.default_rng(0).integers(3, 250, 20).tolist()
    expected = {"prompt": tokens, "tokens": greedy(model, torch.tensor([tokens]), 16)}
    files = {
        "model.pte": stock_llama(model, flags, neighbours=neighbours),
        "expected.json": json.dumps(expected).encode(),
    }
    return Folder(files), golden_steps(model, tokens, [5, 1, 1, 9])
