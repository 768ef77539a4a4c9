"""Small models for tests of the interfaces, whose right answers can be worked out by eye."""

from table import Case, build, case, nn, torch


def affine():
    class Affine(nn.Module):
        def forward(self, x, data):
            return x * 2 + data

    return Affine()


def counter():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, step):
            return self.total.add_(step) * 1

    return Counter()


def tally():
    class Tally(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(1))

        def forward(self, index):
            return self.total.add_(torch.arange(1.0, 5)[index]) * 1

    return Tally()


def weighted():
    class Weighted(nn.Module):
        def __init__(self):
            super().__init__()
            self.matrix = nn.Parameter(torch.tensor([[1.0, 2], [3, 4]]))
            self.bias = nn.Parameter(torch.tensor([10.0, 20]))
            self.register_buffer("count", torch.full((2,), 100.0))

        def forward(self, x):
            return x @ self.matrix + self.bias + self.count.add_(1)

    return Weighted()


def integers(dtype, *shape):
    return lambda: torch.ones(shape, dtype=getattr(torch, dtype))


DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16"]

MODELS: dict[str, Case] = {
    each.name: each
    for each in [
        case("affine", None, (2, 2), (2,), module=affine),
        case("counter", None, (2,), module=counter),
        case("tally", None, [0], module=tally),
        case("weighted", None, (3, 2), module=weighted, dynamic=[{0: ("n", 1, 8)}]),
        case("dtypes", lambda *xs: tuple(x.flip(0) for x in xs), *[integers(dtype, 5) for dtype in DTYPES]),
        case("lookup", lambda ids, n: torch.arange(8.0)[ids] * n, [1, 2], 3),
        case("image", lambda x: x * 1, (1, 3, 4, 6), dynamic=[{2: ("h", 2, 64), 3: ("w", 2, 64)}]),
        case("images", lambda x: x * 1, (2, 3, 2, 2), dynamic=[{0: ("n", 1, 32)}]),
        case("spectrum", lambda x: torch.view_as_real(torch.fft.rfft(x)), (4,), dynamic=[{0: ("n", 2, 99)}]),
        case(
            "pieces",
            lambda x: (x[:3] + 1, x + 2, x[:0] + 3, x[5:] + 4, x[:1] + 5),
            (9,),
            dynamic=[{0: ("n", 8, 1 << 21)}],
        ),
        case("pixels", lambda x: x.int(), integers("uint8", 1, 2, 3, 3)),
        case(
            "rows",
            lambda x, w: (x @ w).sum(1),
            (3, 8),
            weights=[lambda: torch.ones(8, 4096)],
            dynamic=[{0: ("rows", 1, 256)}],
        ),
    ]
}


def stored_model(store, name):
    return store.get(f"pages/{name}", build, MODELS[name], "portable")
