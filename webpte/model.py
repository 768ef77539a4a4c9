"""A program that is loaded in the browser."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from webpte.errors import Error
from webpte.tensors import in_order, to_numpy

Request = Callable[[dict[str, Any], Sequence[Any]], tuple[Any, list[Any]]]


class Methods:
    """Builds a program's calls and reads their results, for a model in another process or in this page."""

    def __init__(self, signatures: list[dict[str, Any]]) -> None:
        self.methods = {signature["name"]: signature for signature in signatures}
        self.last_run_ms: float | None = None  # as the page measured it, without the transfer from Python

    def signature(self, method: str | None = None) -> dict[str, Any]:
        name = method or (next(iter(self.methods)) if len(self.methods) == 1 else "forward")
        if name not in self.methods:
            raise Error(f"The model has no method {name!r}. It has: {', '.join(self.methods)}.")
        return self.methods[name]

    def input_names(self, method: str | None = None) -> list[str | None]:
        """None where the file records no name."""
        return [spec.get("name") for spec in self.signature(method)["inputs"]]

    def arrange(self, values: Mapping[str, Any], method: str | None = None) -> list[Any]:
        """The inputs in order, from values that are named or in order. Those that export fixed may be left out."""
        names, fixed = self.input_names(method), self._fixed(method)
        if len(values) != len(names) - len(fixed):
            return in_order(values, names)
        given = iter(in_order(values, [name for position, name in enumerate(names) if position not in fixed]))
        return [fixed[position] if position in fixed else next(given) for position in range(len(names))]

    def _fixed(self, method: str | None) -> dict[int, Any]:
        specs = self.signature(method)["inputs"]
        return {position: spec["value"] for position, spec in enumerate(specs) if spec["kind"] == "constant"}

    def _call(
        self, action: str, method: str | None, inputs: Sequence[Any], named: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], list[Any]]:
        signature = self.signature(method)
        if named:
            names = self.input_names(method)
            if set(named) != set(rest := names[len(inputs) :]):
                expected = ", ".join(name or "one with no name" for name in rest) or "no more"
                raise Error(
                    f"After {len(inputs)} inputs by position, the model takes {expected}, not {', '.join(named)}."
                )
            inputs = [*inputs, *(named[str(name)] for name in rest)]
        return {"action": action, "method": signature["name"]}, _prepare(inputs, signature)

    def _describe_call(self, method: str | None, shapes: Sequence[Sequence[int]] | None) -> dict[str, Any]:
        call = {"action": "describe", "method": self.signature(method)["name"]}
        try:
            return call if shapes is None else call | {"shapes": [[int(size) for size in shape] for shape in shapes]}
        except (TypeError, ValueError) as error:
            raise Error("describe takes a list with a shape for each input, such as [[1, 128]].") from error

    def _outputs(self, method: str | None, reply: tuple[Any, list[Any]]) -> list[Any]:
        self.last_run_ms, outputs = reply
        # JavaScript doesn't tell 2.0 from 2.
        floats = {index for index, spec in enumerate(self.signature(method)["outputs"]) if spec.get("type") == "float"}
        return [float(output) if index in floats else output for index, output in enumerate(outputs)]


class Model(Methods):
    """Made by `Browser.load`. Descriptions are the runtime's own objects (web/src/types.ts), as dicts and lists.

    Wherever `method` is left out, it is "forward", or the only method that the file has.
    """

    def __init__(self, request: Request, signatures: list[dict[str, Any]]) -> None:
        super().__init__(signatures)
        self._request = request

    def run(self, *inputs: Any, method: str | None = None, **named: Any) -> list[Any]:
        """Arrays, torch tensors, nested lists or numbers in, by position or name; a list of arrays or scalars out."""
        return self._outputs(method, self._request(*self._call("run", method, inputs, named)))

    def describe(self, shapes: Sequence[Sequence[int]] | None = None, *, method: str | None = None) -> Any:
        """The dispatches, pipelines and GPU bytes for these input shapes, by default the file's upper bounds."""
        return self._request(self._describe_call(method, shapes), ())[0]

    def profile(self, *inputs: Any, method: str | None = None) -> Any:
        """Run once, and return the dispatches, each with its GPU time under "ms"."""
        return self._request(*self._call("profile", method, inputs))[0]

    def trace(self, *inputs: Any, method: str | None = None) -> Any:
        """Run once. Return the op of each of the method's "instructions", and the "dispatches" with their results.

        A dispatch's "tensor" is the result of its "instruction", or of none if that is -1. It may then be a "slice".
        """
        result, tensors = self._request(*self._call("trace", method, inputs))
        for dispatch, tensor in zip(result["dispatches"], tensors, strict=True):
            dispatch["tensor"] = tensor
        return result

    def evaluate(self, script: str, argument: Any = None) -> Any:
        """Like `Browser.evaluate`, but the function is called with the JavaScript model and then the argument."""
        return self._request({"action": "evaluate", "script": script, "argument": argument}, ())[0]

    def stream(self, script: str, argument: Any = None) -> Iterator[Any]:
        """Like `evaluate`, for a function that returns an iterable, async or not. Stopping early closes it."""
        stream = self._request({"action": "openStream", "script": script, "argument": argument}, ())[0]
        try:
            while not (step := self._request({"action": "next", "stream": stream}, ())[0])["done"]:
                yield step.get("value")
        finally:
            self._request({"action": "closeStream", "stream": stream}, ())

    def reset(self) -> None:
        """Give mutable buffers their first values again."""
        self._request({"action": "reset"}, ())

    def close(self) -> None:
        self._request({"action": "dispose"}, ())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _prepare(inputs: Sequence[Any], signature: dict[str, Any]) -> list[Any]:
    """Arrays and scalars that the wire can carry. The runtime checks them against the signature."""
    scalars = {index for index, spec in enumerate(signature["inputs"]) if spec["kind"] != "tensor"}
    prepared: list[Any] = []
    for index, value in enumerate(inputs):
        if index in scalars and (value is None or isinstance(value, str)):
            prepared.append(value)
            continue
        try:
            array = to_numpy(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise Error(f"Input {index} is not a dense, rectangular array: {error}") from error
        if array.dtype.kind not in "biuf" or array.dtype.itemsize > np.dtype(np.int64).itemsize:
            found = f"{type(value).__name__} with dtype {array.dtype}"
            raise Error(f"Input {index} must hold booleans, or integers or floats of up to 64 bits; it is a {found}.")
        prepared.append(array.item() if index in scalars and array.ndim == 0 else array)
    return prepared
