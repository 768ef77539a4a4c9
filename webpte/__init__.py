"""Run PyTorch models in the browser. Importing this package imports neither torch nor executorch."""

from webpte.browser import Browser
from webpte.errors import Error
from webpte.exporter import Program, export
from webpte.model import Model

__all__ = ["Browser", "Error", "Model", "Program", "export"]
