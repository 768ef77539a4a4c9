"""Whole architectures from text, vision and audio."""

from architectures import ARCHITECTURES, FOR_STOCK_LOWERINGS, gpt2
from sweeps import portable_test, slow_test

QUICK = [case for case in ARCHITECTURES if case.name == "PoolFormerModel"]
STOCK_VULKAN_CRASHES = {"Gemma2ForCausalLM", "ModernBertModel", "WhisperModel"}

test_one = portable_test(QUICK)
test_portable = slow_test([case for case in ARCHITECTURES if case not in QUICK])
test_vulkan = slow_test(
    [case for case in FOR_STOCK_LOWERINGS if case.name not in STOCK_VULKAN_CRASHES], "stock-vulkan", delegated="partly"
)
test_repaired_vulkan = slow_test([gpt2()], "vulkan", delegated="partly")
