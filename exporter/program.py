from dataclasses import dataclass, field
from pathlib import Path

from webpte.files import StrPath, write_atomically


@dataclass(frozen=True, repr=False)
class Program:
    """The bytes of a .pte file and, by file name, of the .ptd files that hold its external weights."""

    pte: bytes
    data: dict[str, bytes] = field(default_factory=dict)

    def save(self, path: StrPath) -> None:
        """Write the .pte to `path`, and any .ptd files beside it."""
        for name, content in self.data.items():
            write_atomically(Path(path).with_name(name), content)
        write_atomically(path, self.pte)
