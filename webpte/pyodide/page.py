"""Run PyTorch models on WebGPU, from Python in the page: `model = await webpte.load(url)`, `await model.run(x)`."""

# This file is the `webpte/__init__.py` of the Pyodide wheel.

import asyncio
import itertools
import os
import weakref
from collections.abc import Iterable, Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import numpy as np
from pyodide.code import run_js
from pyodide.ffi import to_js

from webpte import wire
from webpte.errors import Error
from webpte.model import Methods

__all__ = ["Error", "Model", "load"]

Source = str | list[str] | os.PathLike[str] | bytes | bytearray | memoryview

_CONNECT = """(...sources) => {
  const urls = sources.map((text) => URL.createObjectURL(new Blob([text], { type: "text/javascript" })));
  const [runtime, calls] = urls.map((url) => import(url));
  return async (message) => (await calls).answer(message.buffer, runtime);
}"""

_model_ids = itertools.count()


@cache
def _answer() -> Any:
    return run_js(_CONNECT)(*(files("webpte").joinpath(name).read_text("utf-8") for name in ("webpte.js", "calls.js")))


def _send(model: int, call: dict[str, Any], values: Sequence[Any] = ()) -> Any:
    """Only copies of bytes cross into JavaScript, so there is no proxy to leak."""
    return _answer()(to_js(wire.encode(call | {"model": model}, values)))


async def _request(model: int, call: dict[str, Any], values: Sequence[Any] = ()) -> tuple[Any, list[Any]]:
    header, outputs = wire.decode((await _send(model, call, values)).to_bytes())
    if "error" in header:
        raise Error(**header["error"])
    return header.get("result"), outputs


class Model(Methods):
    """Made by `load`. Wherever `method` is left out, it is "forward", or the only method that the file has."""

    def __init__(self, model: int, signatures: list[dict[str, Any]]) -> None:
        super().__init__(signatures)
        self._request = partial(_request, model)
        self._dispose = weakref.finalize(self, _send, model, {"action": "dispose"})

    async def run(self, *inputs: Any, method: str | None = None, **named: Any) -> list[Any]:
        """Arrays, nested lists or numbers in, by position or name; a list of arrays (or Python scalars) out."""
        return self._outputs(method, await self._request(*self._call("run", method, inputs, named)))

    async def describe(self, shapes: Sequence[Sequence[int]] | None = None, *, method: str | None = None) -> Any:
        """The dispatches, pipelines and GPU bytes for these input shapes, by default the file's upper bounds."""
        return (await self._request(self._describe_call(method, shapes)))[0]

    async def profile(self, *inputs: Any, method: str | None = None) -> Any:
        """Run once, and return the dispatches, each with its GPU time under "ms"."""
        return (await self._request(*self._call("profile", method, inputs)))[0]

    async def reset(self) -> None:
        """Give mutable buffers their first values again."""
        await self._request({"action": "reset"})

    def close(self) -> None:
        """Free the model's GPU memory now, rather than when it is collected."""
        self._dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


async def load(source: Source, *, data: Iterable[Source] = (), cache: bool = False) -> Model:
    """Load a .pte, with the .ptd files in `data`.

    A string is a URL, a list holds the URLs of a file's parts, and a Path is a file in Pyodide's file system.
    """
    contents: list[Any] = []

    def refer(file: Source) -> str | list[str] | int:
        if isinstance(file, str) or (isinstance(file, list) and all(isinstance(part, str) for part in file)):
            return file
        if isinstance(file, os.PathLike):
            try:
                file = Path(file).read_bytes()
            except OSError as error:
                raise Error(f"Cannot read {file!s}: {error.strerror}.", "io") from error
        if not isinstance(file, bytes | bytearray | memoryview):
            raise Error(f"Cannot load a {type(file).__name__}: give a URL, a list of URLs, a Path or bytes.")
        contents.append(np.frombuffer(file, np.uint8))
        return len(contents) - 1

    data = [data] if isinstance(data, str | bytes | os.PathLike) else data
    call = {"action": "load", "url": refer(source), "options": {"data": [*map(refer, data)], "cache": cache}}
    model = next(_model_ids)

    async def open_model() -> Model:
        return Model(model, (await _request(model, call, contents))[0])

    # The page goes on loading if this is cancelled. The model is then made, dropped and so disposed.
    return await asyncio.shield(open_model())
