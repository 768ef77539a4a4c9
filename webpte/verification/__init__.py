"""Exports a model, runs it in the browser, compares it with float64, and finds where it first goes wrong."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from webpte.browser import Browser
from webpte.compare import Tolerance
from webpte.errors import Error
from webpte.exporter import Program
from webpte.exporter.extras import require_executorch
from webpte.files import StrPath
from webpte.report import Environment, Report
from webpte.timing import TIMING_FLAGS
from webpte.verification.subject import SavedSubject, Subject

__all__ = ["verify"]


def verify(
    model: Any,
    inputs: Any = None,
    kwargs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    *,
    expected: Sequence[Any] | None = None,
    data: Sequence[StrPath] = (),
    method: str | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    name: str | None = None,
    case_dir: StrPath | None = None,
    browser: Browser | None = None,
    profile: str | None = None,
    **export_options: Any,
) -> Report:
    """Check `model` in the browser against float64. A mismatch fails the report; a failure to run raises `Error`.

    `model` is a torch.nn.Module, which is left as it is, and `export_options` are those of `webpte.export`.
    `inputs` is a tuple of arguments, a dict of keyword arguments, or a list of either to try several in turn.
    `model` may also be a .pte file with its `data`, `method` and `expected` outputs, or the folder of a saved case.

    The error may be a multiple of PyTorch's own at the same precision, unless `atol` or `rtol` is given.
    After a failure, the first diverging op is saved under `case_dir` as a case of its own.
    """
    if not all(limit is None or 0 <= limit < math.inf for limit in (atol, rtol)):
        raise Error("atol and rtol must be finite and not negative.")
    tolerance = None if atol is None and rtol is None else Tolerance(atol or 0.0, rtol or 0.0)
    subject: Subject
    if isinstance(model, str | bytes | os.PathLike | Program):
        if unused := [*export_options, *(["kwargs"] if kwargs else [])]:
            raise Error(f"{', '.join(unused)} cannot apply to a model that is already exported.")
        subject = SavedSubject(model, data, inputs, expected, method)
    else:
        if expected is not None or data or method:
            raise Error("expected, data and method are for a .pte file. A module gives its own goldens.")
        require_executorch()
        from webpte.verification.module import ModuleSubject

        subject = ModuleSubject(model, inputs, kwargs, case_dir, **export_options)
    with ExitStack() as stack:
        browser = browser or stack.enter_context(Browser(flags=TIMING_FLAGS))
        result = subject.check(browser, tolerance, profile)
    return Report([replace(result, name=name or result.name, environment=Environment.of(browser))])
