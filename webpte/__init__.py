"""Run PyTorch models in the browser. Importing this package imports neither torch nor executorch."""

from webpte.errors import Error
from webpte.exporter import Program, export

__all__ = ["Error", "Program", "export"]
