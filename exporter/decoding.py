"""transformers' generative models as methods that take one step, with their key-value caches as state."""

from typing import Any

import torch
from transformers import cache_utils
from transformers.cache_utils import Cache, CacheLayerMixin, DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from webpte.errors import Error
from webpte.exporter.sources import Source

_PLAIN_LAYERS = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)


class _Layer(CacheLayerMixin):  # type: ignore[misc]
    """The filled part of one layer's state. Keys and values lie side by side, so that one write stores both."""

    is_sliding = False  # a window is left to the mask

    def __init__(self, state: torch.Tensor, key_width: int, filled: Any, new_positions: torch.Tensor | None) -> None:
        super().__init__()
        self.state, self.key_width, self.filled, self.new_positions = state, key_width, filled, new_positions
        self.is_initialized = True
        if new_positions is None:
            self._expose()

    def _expose(self) -> None:
        rows = self.state.narrow(2, 0, self.filled)
        self.keys, self.values = rows[..., : self.key_width], rows[..., self.key_width :]

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.state[:, :, self.new_positions] = torch.cat([keys, values], -1)
        was_empty, self.filled = isinstance(self.filled, int) and self.filled == 0, self.filled + keys.shape[2]
        if was_empty:  # tracing a slice would rule out a source that fills the state
            return keys, values
        self._expose()
        return self.keys, self.values

    def lazy_initialization(self, *_: Any) -> None:
        """The state exists from the start."""

    def get_mask_sizes(self, query_length: Any) -> tuple[Any, int]:
        return self.filled + query_length, 0

    def get_seq_length(self) -> Any:
        return self.filled

    def get_max_length(self) -> int:
        return self.state.shape[2]


class State(torch.nn.Module):
    """A buffer of `length` positions for each layer of a cache that the model has filled by itself."""

    def __init__(self, example: Any, length: int) -> None:
        super().__init__()
        layers = getattr(example, "layers", [])
        if not layers or any(type(layer) not in _PLAIN_LAYERS for layer in layers):
            raise Error("The model's cache holds more than attention's keys and values.", "unsupported")
        layers = [layer for layer in layers if layer.keys is not None]
        self.length = length
        self.key_widths = [layer.keys.shape[-1] for layer in layers]
        for number, layer in enumerate(layers):
            shape = (1, layer.keys.shape[1], length, layer.keys.shape[-1] + layer.values.shape[-1])
            self.register_buffer(f"layer{number}", layer.keys.new_zeros(shape))

    def cache(self, filled: Any, added: Any = None) -> Any:
        """A cache that holds `filled` positions, and takes `added` more."""
        torch._check(filled >= (1 if added is None else 0))
        torch._check(filled + (0 if added is None else added) <= self.length)
        positions = None if added is None else torch.arange(added) + filled
        states = zip(self.buffers(), self.key_widths, strict=True)
        return Cache(layers=[_Layer(state, width, filled, positions) for state, width in states])


class _Step(torch.nn.Module):
    def __init__(self, model: Any, own: State) -> None:
        super().__init__()
        self.model, self.own = model, own

    def forward(self, tokens: torch.Tensor, position: torch.Tensor) -> Any:
        cache = self.own.cache(position.item(), tokens.shape[1])
        return self.model(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=1).logits[:, -1].float()


class _Encode(torch.nn.Module):
    def __init__(self, model: Any, cross: State, features: torch.nn.Module) -> None:
        super().__init__()
        self.model, self.cross, self.features = model, cross, features

    def forward(self, source: torch.Tensor) -> Any:
        encoded = self.model.get_encoder()(self.features(source))[0]
        # Only the decoder knows how to project its keys and values. The rest of this step is dead code.
        cache = EncoderDecoderCache(DynamicCache(), self.cross.cache(0, encoded.shape[1]))
        _decode(self.model, _tokens(1), encoded, cache)
        return encoded.float()


class _CrossStep(torch.nn.Module):
    def __init__(self, model: Any, own: State, cross: State, encoded_width: int) -> None:
        super().__init__()
        self.model, self.own, self.cross, self.encoded_width = model, own, cross, encoded_width
        # These decoders have no `logits_to_keep`.
        model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: inputs[0][:, -1:])

    def forward(self, tokens: torch.Tensor, position: torch.Tensor, source_length: torch.Tensor | None = None) -> Any:
        length: Any = self.cross.length if source_length is None else source_length.item()
        cache = EncoderDecoderCache(self.own.cache(position.item(), tokens.shape[1]), self.cross.cache(length))
        only_its_shape = torch.zeros(1, length, self.encoded_width, dtype=self.model.dtype)
        return _decode(self.model, tokens, only_its_shape, cache).logits[:, -1].float()


def _decode(model: Any, tokens: torch.Tensor, encoded: torch.Tensor, cache: Any) -> Any:
    return model(decoder_input_ids=tokens, encoder_outputs=BaseModelOutput(encoded), cache=cache, use_cache=True)


def _tokens(count: int) -> torch.Tensor:
    return torch.zeros(1, count, dtype=torch.int64)


def _lengths(most: int) -> dict[int, Any]:
    return {1: torch.export.Dim("length", max=most)}


@torch.no_grad()
def decoder_methods(model: Any, context: int, chunk: int) -> dict[str, Source]:
    own = State(model(input_ids=_tokens(1), use_cache=True).get("cache"), context)
    return {"forward": Source(_Step(model, own), (_tokens(2), torch.tensor([0])), None, (_lengths(chunk), None))}


@torch.no_grad()
def encoder_decoder_methods(model: Any, context: int, chunk: int, audio: Any = None) -> dict[str, Source]:
    """The source is up to `context` tokens, or else what the module `audio` takes."""
    features = audio or torch.nn.Identity()
    source = torch.zeros(1, audio.samples) if audio else _tokens(2)
    encoded = model.get_encoder()(features(source))[0]
    example = _decode(model, _tokens(1), encoded, None).cache
    own = State(example.self_attention_cache, context)
    cross = State(example.cross_attention_cache, encoded.shape[1] if audio else context)
    scalars = (torch.tensor([0]),) if audio else (torch.tensor([0]), torch.tensor([2]))
    step = _CrossStep(model, own, cross, encoded.shape[-1])
    return {
        "forward": Source(step, (_tokens(2), *scalars), None, (_lengths(chunk), *[None] * len(scalars))),
        "encode": Source(_Encode(model, cross, features), (source,), None, None if audio else (_lengths(context),)),
    }
