"""The table of workloads. A new model is one line here."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from bench.prepare.generation import Language, Speech
from bench.prepare.modules import Encoder, Function, Hosted, UNet
from bench.prepare.unseen import UNSEEN
from bench.prepare.workload import Workload, bert, classifier, floats, streaming, text


def gemm_chain() -> nn.Module:
    return nn.Sequential(*(nn.Linear(2048, 2048, bias=False) for _ in range(8)))


def llama(layers: int, width: int, inner: int, heads: tuple[int, int], vocabulary: int) -> dict[str, int]:
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner, "vocab_size": vocabulary}
    return sizes | {"num_attention_heads": heads[0], "num_key_value_heads": heads[1]}


TINY_WHISPER = {
    "d_model": 64,
    "vocab_size": 4200,
    "decoder_start_token_id": 1,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 0,
} | {
    f"{half}_{size}": value
    for half in ("encoder", "decoder")
    for size, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 64}.items()
}
IMAGE = floats(1, 3, 224, 224)
MATRIX = floats(16384, 4096)  # 256 MiB

MODELS = {
    "resnet50": Workload(classifier("ResNet"), IMAGE),
    "mobilenetv2": Workload(classifier("MobileNetV2", tf_padding=False), IMAGE),
    "minilm": Workload(bert(6, 384), text(1, 128), bounds=(8, 512)),
    "vit": Workload(classifier("ViT"), IMAGE),
    "whisper": Workload(partial(Encoder, "WhisperModel"), floats(1, 80, 3000)),
}

GROUPS: dict[str, Mapping[str, Workload | Language | Speech]] = {
    "models": MODELS,
    "large": {
        "resnet50-b32": Workload(classifier("ResNet"), floats(32, 3, 224, 224)),
        "bert-8x512": Workload(bert(12, 768), text(8, 512)),
        "unet-512": Workload(partial(UNet, width=32, classes=2), floats(1, 3, 512, 512)),
    },
    "others": {
        "convnext": Workload(classifier("ConvNext"), floats(1, 3, 224, 224)),
        "swin": Workload(classifier("Swin"), floats(1, 3, 224, 224)),
        "segformer": Workload(
            partial(Hosted, "SegformerForSemanticSegmentation", num_labels=19), floats(1, 3, 512, 512)
        ),
        "wav2vec2": Workload(partial(Hosted, "Wav2Vec2ForCTC"), floats(1, 80000)),
        "gpt2": Workload(partial(Hosted, "GPT2Model", use_cache=False), text(1, 256)[:1]),
    },
    "unseen": UNSEEN,
    "f16": {f"{name}-f16": replace(workload, precision="f16") for name, workload in MODELS.items()},
    "lowerings": {
        **{f"{name}-vulkan": replace(MODELS[name], lowering="vulkan") for name in ("resnet50", "minilm")},
        **{f"{name}-xnnpack": replace(workload, lowering="xnnpack") for name, workload in MODELS.items()},
    },
    "kernels": {
        "gemm": Workload(gemm_chain, floats(2048, 2048), measure="flops"),
        "elementwise": streaming(partial(Function, lambda x: torch.sigmoid(x * 1.5 + 0.25) * x - x.abs()), MATRIX),
        "softmax": streaming(partial(nn.Softmax, dim=-1), MATRIX),
        "layernorm": streaming(partial(nn.LayerNorm, 4096), MATRIX),
        "transpose": streaming(partial(Function, lambda x: x.t().contiguous()), MATRIX, batched=False),
        "cat": streaming(partial(Function, lambda a, b: torch.cat([a, b], dim=1)), 2 * floats(16384, 2048)),
    },
    "generation": {
        "smollm2": Language(llama(30, 576, 1536, (9, 3), 49152), context=4352, prefill=128, lengths=(128, 4096)),
        "llama-1b": Language(llama(16, 2048, 8192, (32, 8), 128256), context=1024, prefill=512, lengths=(512,)),
        "transcribe": Speech({}, tokens=64),
    },
    "python": {
        "python-small": Workload(nn.ReLU, floats(1, 1024), measure="python"),
        "python-large": Workload(nn.ReLU, floats(2048, 4096), measure="python"),
    },
    # Small enough for a software adapter: it checks the benchmark itself.
    "smoke": {
        "tiny": Workload(bert(1, 32, heads=2, vocab_size=1000), text(1, 16), bounds=(2, 32)),
        "tiny-language": Language(llama(2, 128, 256, (2, 1), 512), context=128, prefill=16, lengths=(16, 48)),
        "tiny-speech": Speech(TINY_WHISPER, tokens=8),
    },
}
