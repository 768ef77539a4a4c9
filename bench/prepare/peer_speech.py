"""The peer's Whisper. Its usual exports can't be captured, since their caches grow; this one's are updated in place."""

from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn

from bench.prepare.peer import export_graph, fuse, graph_forms


class Encoder(nn.Module):
    """From the spectrogram to each layer's keys and values for cross-attention."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.get_encoder()
        self.attentions = nn.ModuleList(layer.encoder_attn for layer in model.get_decoder().layers)
        self.heads = model.config.decoder_attention_heads

    def forward(self, features: Tensor) -> list[Tensor]:
        encoded = self.encoder(features)[0]
        projections: list[Any] = [getattr(layer, name) for layer in self.attentions for name in ("k_proj", "v_proj")]
        return [project(encoded).unflatten(-1, (self.heads, -1)).transpose(1, 2) for project in projections]


class Decoder(nn.Module):
    """One step, on the peer's own attention operators."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder, self.head = model.get_decoder(), model.proj_out
        self.heads = model.config.decoder_attention_heads

    def _attend(self, operator: str, inputs: list[Any], outputs: list[Tensor], **attributes: int) -> Any:
        return torch.onnx.ops.symbolic_multi_out(
            f"com.microsoft::{operator}",
            inputs,
            {"num_heads": self.heads, **attributes},
            dtypes=[output.dtype for output in outputs],
            shapes=[output.shape for output in outputs],
            version=1,
        )

    def forward(self, token: Tensor, last: Tensor, total: Tensor, past: list[Tensor], cross: list[Tensor]) -> Any:
        x = self.decoder.embed_tokens(token) + nn.functional.embedding(last[None], self.decoder.embed_positions.weight)
        present = []
        for number, layer in enumerate(self.decoder.layers):
            own, other, pair = layer.self_attn, layer.encoder_attn, slice(2 * number, 2 * number + 2)
            weight = torch.cat([own.q_proj.weight, own.k_proj.weight, own.v_proj.weight])
            bias = torch.cat([own.q_proj.bias, torch.zeros_like(own.q_proj.bias), own.v_proj.bias])
            inputs = [nn.functional.linear(layer.self_attn_layer_norm(x), weight, bias), None, None, *past[pair]]
            attended, *updated = self._attend(
                "GroupQueryAttention", [*inputs, last, total], [x, *past[pair]], kv_num_heads=self.heads
            )
            present += updated
            x = x + own.out_proj(attended)
            query = other.q_proj(layer.encoder_attn_layer_norm(x))
            x = x + other.out_proj(self._attend("MultiHeadAttention", [query, *cross[pair]], [x])[0])
            x = x + layer.fc2(nn.functional.gelu(layer.fc1(layer.final_layer_norm(x))))
        return self.head(self.decoder.layer_norm(x)), *present


def export_speech_forms(model: Any, features: Tensor, context: int, folder: Path) -> list[str]:
    """The forms differ in their encoders. Names follow those of onnxruntime-genai's language models."""
    model.set_attn_implementation("eager")
    encoder = Encoder(model)
    cross = encoder(features)
    past = [torch.zeros(1, encoder.heads, context, tensor.shape[-1]) for tensor in cross]
    crosses, pasts, presents = (
        [f"{kind}.{i}" for i in range(len(cross))] for kind in ("cross", "past_key_values", "present")
    )
    step = export_graph(
        Decoder(model),
        (torch.zeros(1, 1).int(), torch.zeros(1).int(), torch.ones(1).int(), past, cross),
        input_names=["input_ids", "last_position", "total_length", *pasts, *crosses],
        output_names=["logits", *presents],
    )
    fuse(step)
    forms = []
    for form, graph in graph_forms(export_graph(encoder, (features,), output_names=crosses)):
        ir.save(graph, folder / f"{form}.encoder.onnx")
        ir.save(step, folder / f"{form}.decoder.onnx", external_data=f"{form}.decoder.onnx.data")
        forms.append(form)
    return forms
