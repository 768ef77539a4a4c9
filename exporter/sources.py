from typing import Any, NamedTuple


class Source(NamedTuple):
    """The arguments of `webpte.export`."""

    module: Any
    args: tuple[Any, ...]
    kwargs: Any = None
    dynamic_shapes: Any = None
