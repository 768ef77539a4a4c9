"""PyTorch's recurrent layers as loops. Unrolled, their length is fixed, and a long one is slow to export."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.scan import scan_op
from torch.nn.functional import linear

LONGEST_UNROLLED = 16

# From the input's and the hidden state's shares of the gates, and the states, to the next states.
Cell = Callable[..., list[Tensor]]


def _lstm(given: Tensor, recalled: Tensor, _: Tensor, memory: Tensor) -> list[Tensor]:
    admit, keep, candidate, show = (given + recalled).chunk(4, -1)
    memory = keep.sigmoid() * memory + admit.sigmoid() * candidate.tanh()
    return [show.sigmoid() * memory.tanh(), memory]


def _gru(given: Tensor, recalled: Tensor, hidden: Tensor) -> list[Tensor]:
    (reset, update, new), (hidden_reset, hidden_update, hidden_new) = given.chunk(3, -1), recalled.chunk(3, -1)
    candidate = (new + (reset + hidden_reset).sigmoid() * hidden_new).tanh()
    return [candidate + (update + hidden_update).sigmoid() * (hidden - candidate)]


CELLS: dict[Any, Cell] = {
    torch.lstm: _lstm,
    torch.gru: _gru,
    torch.rnn_tanh: lambda given, recalled, _: [(given + recalled).tanh()],
    torch.rnn_relu: lambda given, recalled, _: [(given + recalled).relu()],
}


def _step(cell: Cell, count: int, has_biases: bool, *operands: Tensor) -> list[Tensor]:
    states, (given, weight, *rest) = operands[:count], operands[count:]
    hidden, *others = cell(given, linear(states[0], weight, rest.pop(0) if has_biases else None), *states)
    hidden = linear(hidden, rest[0]) if rest else hidden
    return [hidden, *others, hidden.clone()]


def looped(
    cell: Cell,
    x: Tensor,
    initial: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    _dropout: float,
    _train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    states, directions = [initial] if isinstance(initial, Tensor) else initial, 1 + bidirectional
    share, step = len(weights) // (layers * directions), partial(_step, cell, len(states), has_biases)
    x, finals = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        outputs = []
        for backward in range(directions):
            number = layer * directions + backward
            input_weight, hidden_weight, *rest = weights[number * share : (number + 1) * share]
            given = linear(x.flip(0) if backward else x, input_weight, rest.pop(0) if has_biases else None)
            *final, output = scan_op(step, [each[number].clone() for each in states], [given], (hidden_weight, *rest))
            finals.append(final)
            outputs.append(output.flip(0) if backward else output)
        x = torch.cat(outputs, -1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))


def is_worth_a_loop(x: Tensor, *others: Any) -> bool:
    """For the arguments of a function in `CELLS`. A packed sequence has its weights in the place of `has_biases`."""
    _, _, has_biases, _, _, is_training, _, batch_first = others
    if not isinstance(has_biases, bool) or is_training:
        return False
    length = x.shape[1 if batch_first else 0]
    return isinstance(length, torch.SymInt) or length > LONGEST_UNROLLED
