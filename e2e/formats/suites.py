"""Groups of cases whose names and tolerances only the export can tell. Those are stored too.

A suite is a function that returns, by name, a program, its runs and their tolerance.
"""

import functools
import json

from webpte.compare import Tolerance
from webpte.exporter.program import Program


def _build_listing(describe, *args):
    return Program(b"", {"listing.json": json.dumps(describe(*args)).encode()}), []


def listing(store, describe, *args):
    """What `describe(*args)` returns, from the store if it has been called before."""
    return json.loads(store.get("listing", _build_listing, describe, *args).data[0].read_text())


@functools.lru_cache(maxsize=1)
def _cases(suite, *args):
    return suite(*args)


def _describe(suite, *args):
    return {name: vars(tolerance) for name, (_, _, tolerance) in _cases(suite, *args).items()}


def build(name, suite, *args):
    return _cases(suite, *args)[name][:2]


def tolerances(store, suite, *args):
    return {name: Tolerance(**fields) for name, fields in listing(store, _describe, suite, *args).items()}
