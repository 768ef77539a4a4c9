"""Sizes that depend on data. ExecuTorch needs numbers for them to plan memory, and the runtime heeds no such plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from executorch.exir import sym_util, tensor
from executorch.exir.passes import replace_view_copy_with_view_pass

NOMINAL = 256


def _nominal(size: Any) -> Any:
    if isinstance(size, int) or size.node.hint is not None:
        return size
    return int(size.node.expr.xreplace(dict.fromkeys(size.node.expr.free_symbols, NOMINAL)))


@contextmanager
def nominal_sizes() -> Iterator[None]:
    """Stands in for such a size where it has no bound, and where strides are put in order."""
    hint_of, order_of = sym_util.eval_expr, tensor.dim_order_from_stride

    def order(*layout: Any) -> Any:  # the strides and, from ExecuTorch 1.6, the sizes
        return order_of(*(each and [*map(_nominal, each)] for each in layout))

    with (
        patch.object(sym_util, "eval_expr", lambda size: hint_of(_nominal(size))),
        patch.object(tensor, "dim_order_from_stride", order),
        patch.object(replace_view_copy_with_view_pass, "dim_order_from_stride", order),
    ):
        yield
