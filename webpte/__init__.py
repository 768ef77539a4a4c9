"""Run PyTorch models in the browser.

Each name is imported when it is first used: pytest imports this package at every start, for its plugin.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from webpte.browser import Browser as Browser
    from webpte.errors import Error as Error
    from webpte.exporter import Program as Program
    from webpte.exporter import export as export
    from webpte.exporter import export_pretrained as export_pretrained
    from webpte.generation import Completion as Completion
    from webpte.generation import Generator as Generator
    from webpte.model import Model as Model
    from webpte.report import Report as Report
    from webpte.verification import verify as verify

_HOMES = {
    "Browser": "browser",
    "Completion": "generation",
    "Error": "errors",
    "Generator": "generation",
    "Model": "model",
    "Program": "exporter",
    "Report": "report",
    "export": "exporter",
    "export_pretrained": "exporter",
    "verify": "verification",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
