"""Run a .pte file in the browser on inputs from .npy or .npz files."""

import io
import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from webpte.browser import Browser
from webpte.cli.common import add_model_arguments, printable
from webpte.errors import Error
from webpte.files import write_atomically
from webpte.tensors import Array, tensor_type


def configure(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("inputs", nargs="*", help=".npy and .npz files, with the inputs in order or by name")
    parser.add_argument("--method", help='default: "forward", or the only method')
    parser.add_argument(
        "-o", "--output", metavar="NPZ", help="save the outputs, as output_0, ...; or a lone one as .npy"
    )


def run(options: Namespace) -> None:
    inputs = read_arrays(options.inputs)
    if options.output:
        _check_target(options.output, [options.model, *options.data, *options.inputs])
    with Browser(adapter=options.adapter) as browser, browser.load(options.model, data=options.data) as model:
        outputs = model.run(*model.arrange(inputs, options.method), method=options.method)
    if options.output:
        _save(options.output, outputs)
    if options.json:
        print(json.dumps({"adapter": asdict(browser.adapter), "outputs": [_to_json(value) for value in outputs]}))
        return
    print(f"adapter: {browser.adapter}")
    for index, value in enumerate(outputs):
        kind = tensor_type(value.dtype, value.shape) if isinstance(value, np.ndarray) else type(value).__name__
        print(printable(f"output {index}: {kind}\n{value}"))


def _check_target(target: str, sources: Sequence[str]) -> None:
    for source in sources:
        if os.path.isfile(target) and os.path.isfile(source) and os.path.samefile(target, source):
            raise Error(f"The outputs would replace {source}, which this run reads: choose another name.", "io")


def _save(path: str, outputs: list[Any]) -> None:
    content = io.BytesIO()
    arrays: dict[str, Any] = {f"output_{index}": value for index, value in enumerate(outputs) if value is not None}
    if not path.lower().endswith(".npy"):
        np.savez(content, **arrays)
    elif len(arrays) == 1:
        np.save(content, *arrays.values())
    else:
        raise Error(f"A .npy file holds one array, and the model has {len(arrays)} outputs: name a .npz file.")
    write_atomically(path, content.getvalue())


def read_arrays(paths: Sequence[str]) -> dict[str, Array]:
    """The arrays of all the files, in order, under their names in an archive or else their file's."""
    named = [pair for path in paths for pair in _read(path)]
    is_ambiguous = len(dict(named)) < len(named)
    return {str(position) if is_ambiguous else name: array for position, (name, array) in enumerate(named)}


def _read(path: str) -> list[tuple[str, Array]]:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = [(Path(path).stem, loaded)] if isinstance(loaded, np.ndarray) else list(loaded.items())
            if not all(isinstance(array, np.ndarray) for _, array in arrays):
                raise ValueError("another kind of zip file")
            return arrays
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror or error}.", "io") from error
    except Exception as error:  # damage surfaces as whatever zipfile, zlib or the header's parser raises
        raise Error(f"{path} is not a whole .npy or .npz file of numbers. Write it with numpy.save.") from error


def _to_json(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are the strings "inf", "-inf" and "nan"."""
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "data": _to_json(value.reshape(-1).tolist())}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value
