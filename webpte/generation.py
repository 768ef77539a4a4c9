"""Text generation in the browser, from Python."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from webpte.browser import Browser
from webpte.errors import Error
from webpte.files import StrPath
from webpte.tensors import to_numpy

Prompt = str | Sequence[Mapping[str, str]] | Sequence[int] | Mapping[str, Any]

_OPEN = """async (model, files) => {
  const { generatorOf } = await import("/generate.js");
  const { task, context, sampleRate } = (model.generator = await generatorOf(model, files));
  return [task, context, sampleRate];
}"""
_GENERATE = """({ generator }, [prompt, options]) => {
  const samples = (text) => new Float32Array(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)).buffer);
  return generator.generate(prompt?.audio ? { ...prompt, audio: samples(prompt.audio) } : prompt, options);
}"""
_OPTIONS = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_k": "topK",
    "top_p": "topP",
    "seed": "seed",
    "stop_tokens": "stopTokens",
}


@dataclass(frozen=True)
class Completion:
    text: str
    tokens: list[int]
    stats: dict[str, Any]  # the runtime's own object: `Stats` in web/src/generate/types.ts


class Generator:
    """A folder that `export_pretrained` wrote, or a .pte of ExecuTorch's LLM exporter with any tokenizer beside it.

    `load_options` go to `Browser.load`.
    """

    def __init__(self, browser: Browser, source: StrPath, **load_options: Any) -> None:
        is_folder = Path(source).is_dir()
        folder, pte = (Path(source), Path(source, "model.pte")) if is_folder else (Path(source).parent, Path(source))
        names = ["tokenizer.json", "tokenizer_config.json", *["webpte.json"] * (pte.name == "model.pte")]
        with ExitStack() as on_failure, ExitStack() as served:
            self.model = on_failure.enter_context(browser.load(pte, **load_options))
            paths = [path.absolute() for name in names if (path := folder / name).is_file()]
            files = {path.name: browser.server.register(path, path.name) for path in paths}
            for url in files.values():
                served.callback(browser.server.unregister, url)
            self.task, self.context, self.sample_rate = self.model.evaluate(_OPEN, files)
            on_failure.pop_all()

    def generate(self, prompt: Prompt, **options: Any) -> Completion:
        """Continue a string, a list of token ids or a whole conversation, or transcribe {"audio": samples}.

        The options are max_tokens, temperature (0 by default, which is greedy), top_k, top_p, seed and stop_tokens.
        """
        pieces = list(self._pieces(prompt, options))
        return Completion("".join(piece["text"] for piece in pieces), [piece["token"] for piece in pieces], self.stats)

    def stream(self, prompt: Prompt, **options: Any) -> Iterator[str]:
        """Like `generate`, but yields the text as it comes."""
        return (piece["text"] for piece in self._pieces(prompt, options) if piece["text"])

    @property
    def stats(self) -> Any:
        """Of the last call, so far."""
        return self.model.evaluate("({ generator }) => generator.stats")

    def reset(self) -> None:
        """Forget the cache."""
        self.model.evaluate("({ generator }) => generator.reset()")

    def close(self) -> None:
        self.model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pieces(self, prompt: Prompt, options: Mapping[str, Any]) -> Iterator[Any]:
        if unknown := options.keys() - _OPTIONS.keys():
            raise Error(f"generate has no option {min(unknown)}. It has: {', '.join(_OPTIONS)}.")
        given = {_OPTIONS[name]: _plain(value) for name, value in options.items() if value is not None}
        if isinstance(prompt, Mapping) and "audio" in prompt:
            prompt = {key: value for key, value in prompt.items() if value is not None} | {
                "audio": _pack(prompt["audio"])
            }
        return self.model.stream(_GENERATE, [_plain(prompt), given])


def _pack(audio: Any) -> str:
    samples = to_numpy(audio)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise Error(f"The audio must be one channel of floats from -1 to 1, not {samples.dtype}{list(samples.shape)}.")
    return base64.b64encode(samples.astype("<f4").tobytes()).decode()


def _plain(value: Any) -> Any:
    """Arrays, tensors and sets as JSON has them. It lacks inf and NaN, which the runtime then refuses as text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray):
        return [_plain(item) for item in value]
    if not isinstance(value, str | int | float | None):
        raise Error(f"A prompt and its options hold only strings and numbers, not {type(value).__name__}.")
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value
