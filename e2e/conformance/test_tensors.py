"""Every dtype, rank and memory format, and lengths at which scans, sorts and transforms take several passes."""

from functools import partial

from sweeps import portable_test, slow_test
from table import F, case, torch

from webpte.compare import EXACT, Tolerance

exact = partial(case, tolerance=EXACT)

INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
DTYPES = ("bool", *INTEGERS, "float16", "bfloat16", "float32")


def digits(dtype, *shape, low=0, high=10):
    return lambda: torch.randint(low, high, shape).to(getattr(torch, dtype))


def extremes(dtype):
    limits = torch.iinfo(getattr(torch, dtype))
    return torch.tensor([limits.min, limits.max, 3], dtype=getattr(torch, dtype))


def channels_last(*shape):
    return lambda: torch.randn(shape).contiguous(memory_format=torch.channels_last)


TYPES = [
    # An odd length leaves part of the last word unused.
    exact("dtypes/inputs", lambda *each: [x.flip(0) for x in each], *(digits(dtype, 7) for dtype in DTYPES)),
    exact(
        "dtypes/weights",
        lambda i, *each: [table[i] for table in each],
        [6, 0, 3],
        weights=[digits(dtype, 7, low=-9 * (dtype != "uint8")) for dtype in DTYPES],
    ),
    exact(
        "dtypes/wrapping",
        lambda *each: [(x + 100) * x - x.abs() for x in each],
        *(partial(extremes, dtype) for dtype in INTEGERS[:-1]),
    ),
]
PROMOTION = [
    exact(
        f"dtypes/promotion/{dtype}",
        lambda x, *others: [
            *(x * y for y in others),
            x * 2,
            x * 0.5,
            x * others[-1][0],
            x > 4.5,
            torch.cat([x, *others]),
        ],
        digits(dtype, 5),
        *(digits(other, 5) for other in DTYPES),
    )
    for dtype in DTYPES
]


def rearranged(x):
    everything = list(range(x.ndim))
    return (x + x.flip(everything)).permute(everything[::-1]), x.sum(everything[::2]), x.amax(-1), x.cumsum(0)


RANKS = [exact(f"rank/{rank}", rearranged, digits("float32", *(2, 3, 1, 2, 3, 2, 2, 3)[:rank])) for rank in range(9)]

LAYOUTS = [
    case(
        "channels_last",
        lambda x, w: (F.conv2d(x, w), x.relu(), x.flatten(1), F.max_pool2d(x, 2), x.contiguous()),
        channels_last(2, 3, 5, 4),
        weights=[channels_last(4, 3, 2, 3)],
    ),
    exact("channels_last/output", lambda x: (x * 2).contiguous(memory_format=torch.channels_last), (2, 3, 5, 4)),
]


def running(x):
    return x.cumsum(-1), *x.cummax(-1), (x.sign() * 2 + 1).sign().cumprod(-1), x.long().cumsum(-1)


def ordered(x):
    return *x.sort(stable=True), *x.sort(stable=True, descending=True), x.topk(37)[0], x.argmin(-1)


def spectra(x):
    spectrum = torch.fft.rfft(x, norm="ortho")
    return torch.view_as_real(spectrum), torch.fft.irfft(spectrum, x.shape[-1], norm="ortho")


def whole_numbers(*shape):
    return digits("float32", *shape, low=-99, high=100)


def of_any_length(name, function, longest, *lengths):
    more = [(whole_numbers(2, length),) for length in (*lengths, longest)]
    return exact(name, function, whole_numbers(2, 50), dynamic=[{1: ("length", 37, longest)}], more=more)


transform = partial(case, tolerance=Tolerance(atol=1e-5, rtol=0, l2=2e-6))

LONG = [
    exact("long/sort", ordered, whole_numbers(2, 1100)),
    exact("long/scan", lambda x: x.cumsum(0), whole_numbers(3001, 2)),
    transform("long/fft_400", spectra, (3, 400)),
]
LONGER = [
    exact("long/sort_vocabulary", ordered, whole_numbers(50257)),
    exact("long/sort_rows", ordered, whole_numbers(700, 45)),
    case("long/topk", lambda x: (*x.topk(50), *x.topk(1, largest=False)), lambda: torch.randperm(40001).float()),
    exact("long/scans", running, whole_numbers(2, 70001)),
    exact(
        "long/nonzero",
        lambda x: ((x > 50).nonzero(), x[x < 0]),
        whole_numbers(150, 201),
        more=[(lambda: torch.zeros(150, 201),)],
    ),
    exact(
        "long/collisions",
        lambda x, i: (x[:3].scatter_add(0, i, x), x[:3].scatter_reduce(0, i, x, "amax"), i[:3].index_add(0, i, i)),
        whole_numbers(20000),
        digits("int64", 20000, high=3),
    ),
    of_any_length("long/sort_dynamic", ordered, 3000, 37, 256, 257, 2049),
    of_any_length("long/scans_dynamic", running, 5000, 37, 256, 257, 4097),
    *(transform(f"long/fft_{length}", spectra, (2, length)) for length in (1009, 2 * 131, 16384, 44100, 65537)),
]

test_quick = portable_test(TYPES + RANKS[::8] + LAYOUTS + LONG)
test_further = slow_test(PROMOTION + RANKS[1:8] + LONGER)
test_vulkan = slow_test(TYPES + RANKS + LAYOUTS, "vulkan")
