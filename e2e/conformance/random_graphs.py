"""Seeded graphs of views, broadcasts, reductions and matrix products, where fusion has the most to get wrong."""

import random

from table import F, as_module, torch

import webpte

GRAPHS_IN_A_FILE, STEPS, LARGEST = 3, 14, 20_000
SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 20, 33, 64)
# The varying size, in each run.
LENGTHS, LONGEST = (7, 13, 37), 40


def _split(x, y, d, e, n):
    return x.unflatten(d, (-1, n))


def _attend(q, k, v):
    return torch.softmax(q @ k.mT * 0.3, -1) @ v


def _weight(x, n, *shape):
    count = torch.Size(shape).numel()
    return (torch.arange(count) * (n + 0.7)).sin().reshape(shape).to(x.dtype) * shape[-1] ** -0.5


# Each takes tensors x and y, dimensions d and e of x, and a number n from 2 to 4. One that doesn't apply may raise.
VIEWS = [
    lambda x, y, d, e, n: x.transpose(d, e),
    lambda x, y, d, e, n: x.movedim(d, -1),
    lambda x, y, d, e, n: x.flatten(min(d, e), max(d, e)),
    _split,
    lambda x, y, d, e, n: x.unsqueeze(d),
    lambda x, y, d, e, n: x.unsqueeze(d).expand(*x.shape[:d], n, *x.shape[d:]),
    lambda x, y, d, e, n: x.select(d, -1),
    lambda x, y, d, e, n: x[(slice(None),) * d + (slice(1, None, n - 1),)],
    lambda x, y, d, e, n: x.flip(d),
    lambda x, y, d, e, n: torch.cat([x, y], d),
    lambda x, y, d, e, n: torch.cat([x * k for k in range(1, n + 3)], d),
    lambda x, y, d, e, n: F.pad(x, (n, 1), value=0.5),
    lambda x, y, d, e, n: x.index_select(d, torch.arange(n) * 2 % 3),
]
POINTWISE = [
    lambda x, y, d, e, n: x + y,
    lambda x, y, d, e, n: x * y.tanh(),
    lambda x, y, d, e, n: torch.maximum(x, y),
    lambda x, y, d, e, n: torch.where(y > 0.1, x, x * 0.5),
    lambda x, y, d, e, n: x - x.mean(d, keepdim=True),
    lambda x, y, d, e, n: x * x.narrow(d, 0, 1).sigmoid(),
    lambda x, y, d, e, n: F.gelu(x),
    lambda x, y, d, e, n: x.relu() - 0.25,
]
REDUCTIONS = [
    lambda x, y, d, e, n: x.sum(d) * 0.25,
    lambda x, y, d, e, n: x.amax((d, e), keepdim=n > 2),
    lambda x, y, d, e, n: x.mean(d, keepdim=True),
    lambda x, y, d, e, n: x.softmax(d) * 4,
    lambda x, y, d, e, n: x.log_softmax(d),
    lambda x, y, d, e, n: F.layer_norm(x, x.shape[-1:], eps=0.1),
    lambda x, y, d, e, n: x.cumsum(d) * 0.25,
]
PRODUCTS = [
    lambda x, y, d, e, n: x @ y * 0.2,
    lambda x, y, d, e, n: x @ y.mT * 0.2,
    lambda x, y, d, e, n: x.mT @ x * 0.2,
    lambda x, y, d, e, n: _attend(x, y, y),
]
# These take a weight as y, of the shape that the second function gives.
WEIGHTED = [
    (lambda x, w, d, e, n: F.linear(x, w, w[:, 0]), lambda x, n: (4 * n + n % 2, x.shape[-1])),
    (lambda x, w, d, e, n: F.linear(x, w), lambda x, n: (x.shape[-1], x.shape[-1])),
    (lambda x, w, d, e, n: x * w + w, lambda x, n: (x.shape[-1],)),
    (lambda x, w, d, e, n: F.conv2d(x, w, padding=1, stride=n // 2) * 0.3, lambda x, n: (2 * n, x.shape[-3], 3, 3)),
]


def _try_step(rng, pools, weights):
    """Adds a step's result to each run's tensors, if the step applies in every run."""
    x, y = max(rng.randrange(len(pools[0])) for _ in range(3)), rng.randrange(len(pools[0]))
    options = (rng.randrange(pools[0][x].ndim), rng.randrange(pools[0][x].ndim), rng.randint(2, 4))
    step, weight = rng.choice(rng.choice([VIEWS, VIEWS, POINTWISE, POINTWISE, REDUCTIONS, PRODUCTS, WEIGHTED])), None
    if step is _split and len({pool[x].shape[options[0]] for pool in pools}) > 1:
        return None  # the exporter can't tell that a varying size divides
    try:
        if isinstance(step, tuple):
            step, weight = step[0], _weight(pools[0][x], len(weights), *step[1](pools[0][x], options[2]))
        results = [step(pool[x], pool[y] if weight is None else weight, *options) for pool in pools]
    except (RuntimeError, IndexError):
        return None
    if not all(0 < each.ndim < 7 and 0 < each.numel() <= LARGEST for each in results):
        return None
    for pool, result in zip(pools, results, strict=True):
        pool.append(result)
    if weight is not None:
        weights.append(weight)
    return step, x, y if weight is None else -len(weights), options


def _graph(rng, inputs, weights):
    pools, steps = [list(run) for run in inputs], []
    while len(steps) < STEPS:
        steps += filter(None, [_try_step(rng, pools, weights)])
    read = {x for _, x, _, _ in steps}
    # Whatever no step takes as its first tensor is an output, and so is one that a step does take.
    outputs = sorted({*range(len(inputs[0]), len(pools[0]))} - read | {max(read)})

    def run(tensors, weights):
        tensors = list(tensors)
        for step, x, y, options in steps:
            tensors.append(step(tensors[x], tensors[y] if y >= 0 else weights[-y - 1], *options))
        return [tensors[each] for each in outputs]

    return run


def build(seed):
    """Odd seeds have a size that varies."""
    from webpte.exporter.golden import golden_runs

    rng, weights = random.Random(seed), []
    torch.manual_seed(seed)
    sizes = [rng.choice(SIZES[:6]), rng.choice(SIZES[1:6]), rng.choice(SIZES[3:])]
    lengths = LENGTHS if seed % 2 else (rng.choice(SIZES[1:]),)
    calls = [
        (torch.randn(*sizes[:2], n, sizes[2]), torch.randn(sizes[1], n, sizes[2]), torch.randn(n, 1)) for n in lengths
    ]
    graphs = [_graph(rng, calls, weights) for _ in range(GRAPHS_IN_A_FILE)]
    module = as_module(lambda *given: [each for graph in graphs for each in graph(given[:3], given[3:])], weights)
    length = torch.export.Dim("length", min=LENGTHS[0], max=LONGEST)
    shapes = (({2: length}, {1: length}, {0: length}),) if seed % 2 else None
    return webpte.export(module, calls[0], dynamic_shapes=shapes), golden_runs(module, calls)
