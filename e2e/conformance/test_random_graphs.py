"""Random graphs equal PyTorch, with fusion on and off, under each device profile."""

import pytest
from random_graphs import build
from sweeps import PROFILES

from webpte.compare import Tolerance

TOLERANCE = Tolerance(atol=2e-4, rtol=1e-4)
SEEDS = range(24)
QUICK = [(0, "baseline", True), (1, "discrete", True), (0, "software", False)]
SETTINGS = [(seed, profile, fusion) for seed in SEEDS for profile in PROFILES for fusion in (True, False)]


@pytest.mark.parametrize(
    ("seed", "profile", "fusion"),
    [pytest.param(*each, marks=[] if each in QUICK else pytest.mark.slow) for each in SETTINGS],
)
def test_graph(seed, profile, fusion, check_case):
    check_case(f"random/{seed}", "portable", TOLERANCE, build, seed, profile=profile, fusion=fusion)
