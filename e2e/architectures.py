"""Architectures of the transformers package, shrunk, with random weights. Each is a case of `table.py`."""

from functools import partial

from table import Lazy, case, nn, torch

from webpte.compare import Tolerance

transformers = Lazy("transformers")

VOCABULARY = 97


def _randomize(model):
    """The usual initial values (tiny weights, zero biases, unit scales) would hide most mistakes."""
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if isinstance(tensor, nn.Parameter) and tensor.ndim > 1:
            tensor.data.normal_(std=tensor[0].numel() ** -0.5)
        elif isinstance(tensor, nn.Parameter) or "running" in name:
            tensor.data.add_(torch.rand_like(tensor) * 0.4)


def _module(model_name, keywords, config):
    class FirstOutput(nn.Module):
        def __init__(self):
            super().__init__()
            kind = getattr(transformers, model_name)
            self.model = kind(kind.config_class(**config))
            _randomize(self.model)

        def forward(self, *inputs):
            return self.model(**dict(zip(keywords, inputs, strict=True)))[0]

    return FirstOutput().eval()


def _tokens(*shape):
    return torch.randint(3, VOCABULARY, shape)


def _padding_mask(batch, length):
    return (torch.arange(length) < length - 2 * torch.arange(batch)[:, None]).long()


def _architecture(model_name, inputs, config, **options):
    module = partial(_module, model_name, tuple(inputs), config)
    tolerance = Tolerance(atol=2e-4, rtol=1e-3, l2=2e-5)
    return case(model_name, None, *inputs.values(), module=module, tolerance=tolerance, **options)


LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
BLOCK = LAYERS | {"intermediate_size": 48}
WORDS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "use_cache": False}
DECODER = BLOCK | {"num_key_value_heads": 2, "head_dim": 8}
SEQ2SEQ = {"d_model": 32} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
}
WAVES = BLOCK | {
    "conv_dim": (16, 16),
    "conv_stride": (5, 2),
    "conv_kernel": (10, 3),
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
}


def _text(model_name, config, dynamic=True):
    def inputs(*shape):
        return {"input_ids": partial(_tokens, *shape), "attention_mask": partial(_padding_mask, *shape)}

    sizes = {0: ("batch", 1, 4), 1: ("length", 2, 40)}
    options = {"dynamic": [sizes, sizes], "more": [tuple(inputs(*shape).values()) for shape in [(1, 33), (3, 7)]]}
    return _architecture(model_name, inputs(2, 11), config | WORDS, **(options if dynamic else {}))


def _vision(model_name, config):
    return _architecture(model_name, {"pixel_values": (2, 3, 32, 32)}, config | {"image_size": 32})


def gemma2(**config):
    return _text("Gemma2ForCausalLM", DECODER | {"sliding_window": 4} | config)


def gpt2(**config):
    return _text("GPT2LMHeadModel", LAYERS | config, dynamic=False)


TEXT = [
    _text("BertModel", BLOCK),
    _text("RobertaModel", BLOCK),
    _text("DistilBertModel", {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48}),
    _text("AlbertModel", BLOCK | {"embedding_size": 16}),
    _text(
        "DebertaV2Model",
        BLOCK | {"relative_attention": True, "pos_att_type": "p2c|c2p", "position_buckets": 8},
        dynamic=False,
    ),
    _text("ModernBertModel", BLOCK | {"local_attention": 8, "cls_token_id": 1, "sep_token_id": 2}),
    _text("T5EncoderModel", {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}),
    gpt2(),
    _text("LlamaForCausalLM", DECODER),
    _text("Qwen3ForCausalLM", DECODER),
    gemma2(),
    _text("BloomForCausalLM", LAYERS),
    _architecture(
        "BartModel",
        {"input_ids": partial(_tokens, 2, 9), "decoder_input_ids": partial(_tokens, 2, 5)},
        SEQ2SEQ | WORDS,
    ),
]

VISION = [
    _vision("ViTModel", BLOCK | {"patch_size": 8}),
    _vision("Dinov2Model", LAYERS | {"patch_size": 8}),
    _vision("CLIPVisionModel", BLOCK | {"patch_size": 8}),
    _vision("SwinModel", {"patch_size": 2, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4}),
    _vision("ResNetModel", {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2]}),
    _vision("ConvNextV2Model", {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    _vision("MobileNetV2Model", {"depth_multiplier": 0.1, "expand_ratio": 2, "output_stride": 8}),
    _vision("PoolFormerModel", {"num_encoder_blocks": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    _vision(
        "SegformerForSemanticSegmentation",
        {"hidden_sizes": [8, 8, 10, 16], "depths": [1] * 4, "decoder_hidden_size": 8},
    ),
]

AUDIO = [
    _architecture("Wav2Vec2Model", {"input_values": (2, 400)}, WAVES),
    _architecture("WavLMModel", {"input_values": (1, 400)}, WAVES),
    _architecture(
        "ASTModel", {"input_values": (2, 40, 24)}, BLOCK | {"max_length": 40, "num_mel_bins": 24, "patch_size": 8}
    ),
    _architecture(
        "WhisperModel",
        {"input_features": (1, 16, 60), "decoder_input_ids": partial(_tokens, 1, 5)},
        SEQ2SEQ | WORDS | {"num_mel_bins": 16, "max_source_positions": 30, "decoder_start_token_id": 1},
    ),
    _architecture(
        "SpeechT5HifiGan",
        {"spectrogram": (2, 12, 8)},
        {
            "model_in_dim": 8,
            "upsample_initial_channel": 16,
            "upsample_rates": [4, 2],
            "upsample_kernel_sizes": [8, 4],
            "resblock_kernel_sizes": [3],
            "resblock_dilation_sizes": [[1, 3]],
        },
    ),
]

ARCHITECTURES = TEXT + VISION + AUDIO
# ExecuTorch's own export can take neither the experts nor the complex numbers.
REWRITTEN = [_text("MixtralForCausalLM", DECODER | {"num_local_experts": 4}), _text("FNetModel", BLOCK)]
# ExecuTorch can't decompose GPT-2's fused attention without the repair that `webpte.export` makes.
FOR_STOCK_LOWERINGS = [
    gpt2(attn_implementation="eager") if each.name == "GPT2LMHeadModel" else each for each in ARCHITECTURES
]
