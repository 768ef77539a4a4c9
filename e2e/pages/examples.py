"""The examples in the manual. A comment after a print says what it prints."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def examples(page, language):
    """Each example's code, and its expected output."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    return [(code, re.findall(r"(?:console\.log|print)\(.*\);? +(?://|#) (.*)", code)) for code in blocks]
