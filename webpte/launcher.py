"""What `Browser` needs of a kind of browser: start it at a URL, and stop it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Launcher(ABC):
    """One start of one browser. Both methods run on the server's event loop, so they must not block."""

    software: bool  # whether to ask for a software adapter
    executable: str | None
    flags: list[str]
    options: dict[str, Any] = field(default_factory=dict)  # what it was started with, once it is open

    @abstractmethod
    async def open(self, url: str) -> str:
        """Start the browser at `url` and return its name and version. It may be cancelled at any point."""

    @abstractmethod
    async def close(self) -> None:
        """Leave no process or file behind. It is called once, even if `open` failed."""
