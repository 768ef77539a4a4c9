"""Whole architectures from text, vision and audio."""

from architectures import ARCHITECTURES, FOR_STOCK_LOWERINGS, REWRITTEN, gpt2
from sweeps import portable_test, slow_test

QUICK = [case for case in ARCHITECTURES if case.name == "PoolFormerModel"]
# ExecuTorch's Vulkan backend crashes on these. exporter/vulkan.py has the causes and the repairs.
STOCK_VULKAN_CRASHES = {"Gemma2ForCausalLM", "ModernBertModel", "WhisperModel"}

test_one = portable_test(QUICK)
test_portable = slow_test([case for case in ARCHITECTURES + REWRITTEN if case not in QUICK])
test_vulkan = slow_test(
    [case for case in FOR_STOCK_LOWERINGS if case.name not in STOCK_VULKAN_CRASHES], "stock-vulkan", delegated="partly"
)
test_repaired_vulkan = slow_test(
    [gpt2(), *(case for case in ARCHITECTURES if case.name in STOCK_VULKAN_CRASHES)], "vulkan", delegated="partly"
)
