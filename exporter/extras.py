"""Names the extra to install where an optional package is missing."""

import logging
import re
from importlib.util import find_spec

from webpte.errors import Error


def _is_news(record: logging.LogRecord) -> bool:
    """Importing torchao reports CUDA kernels that no export needs, and its own use of torch."""
    return not re.match(r"Failed to load .*torchao|<enum .* is an Enum subclass", record.getMessage())


def require_executorch() -> None:
    for name in ("torchao", "torch.utils._pytree"):
        logging.getLogger(name).addFilter(_is_news)
    if not (find_spec("torch") and find_spec("executorch")):
        raise Error("Exporting needs torch and executorch: install webpte with its `export` extra.", "export")


def require_transformers() -> None:
    require_executorch()
    if not find_spec("transformers"):
        raise Error("A pretrained model needs transformers: install webpte with its `transformers` extra.", "export")
