"""The messages that Python and the harness page exchange.

A message is a little-endian u32 length, that much JSON ({"header", "values"}), and then the bytes of the tensors,
each aligned to 8. Numbers go as text, because JSON has no infinity or NaN.
"""

import json
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from webpte.errors import Error

_MOST_BYTES = 1 << 30  # of tensors, in one message
_ALIGNMENT = 8
_LENGTH = struct.Struct("<I")
# What JavaScript has no typed array for travels as the next wider type.
_CARRIERS = {"bool": "uint8", "float16": "float32"}


def encode(header: dict[str, Any], values: Sequence[Any] = ()) -> bytes:
    return b"".join(encode_parts(header, values))


def encode_parts(header: dict[str, Any], values: Sequence[Any]) -> list[bytes | memoryview]:
    """The message, without copying the tensors that are already laid out for it."""
    parts: list[Any] = []
    size = 0

    def pack(value: Any) -> dict[str, Any]:
        nonlocal size
        if not isinstance(value, np.ndarray):
            return {"number": json.dumps(value)} if type(value) in (int, float) else {"plain": value}
        carrier = _CARRIERS.get(value.dtype.name, value.dtype.name)
        if size + value.size * np.dtype(carrier).itemsize > _MOST_BYTES:
            raise Error("The inputs of one call may hold at most 1 GiB: split the batch.", "limit")
        array = np.ascontiguousarray(value, np.dtype(carrier).newbyteorder("<")).reshape(-1)
        offset, padding = size, -array.nbytes % _ALIGNMENT
        parts.extend([array.view(np.uint8).data, bytes(padding)])
        size += array.nbytes + padding
        return {"array": carrier, "shape": value.shape, "offset": offset}

    text = json.dumps({"header": header, "values": [pack(value) for value in values]}).encode()
    return [_LENGTH.pack(len(text)) + text + bytes(-(_LENGTH.size + len(text)) % _ALIGNMENT), *parts]


def decode(message: bytes | bytearray) -> tuple[dict[str, Any], list[Any]]:
    end = _LENGTH.size + _LENGTH.unpack_from(message)[0]
    content = json.loads(message[_LENGTH.size : end])
    start = end + -end % _ALIGNMENT

    def unpack(value: dict[str, Any]) -> Any:
        if "list" in value:
            return [unpack(item) for item in value["list"]]
        if "number" in value:
            return (
                int(value["number"])
                if value["number"].lstrip("-").isdigit() and value["number"] != "-0"
                else float(value["number"])
            )
        if "plain" in value:
            return value["plain"]
        carrier = np.dtype(value["array"]).newbyteorder("<")
        array = np.frombuffer(message, carrier, math.prod(value["shape"]), start + value["offset"])
        dtype = value["dtype"] if value.get("dtype") in _CARRIERS else value["array"]
        return array.reshape(value["shape"]).astype(dtype, copy=not array.flags.writeable)

    return content["header"], [unpack(value) for value in content["values"]]
