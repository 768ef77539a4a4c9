"""Small stored models for the tests that are about something else."""

import operator

from table import F, build, case

_CASES = {
    "scale": case("sample/scale", lambda x: x * 2 + 1, (2, 3), dynamic=[{0: ("rows", 1, 1 << 22)}]),
    "add": case("sample/add", operator.add, (2, 3), (2, 3)),
    "lookup": case("sample/lookup", lambda *args: F.embedding(*args), [0, 3], weights=[(4, 2)]),
}


def sample(store, name):
    """All are fetched, so that --export-to gets those that a test asks for after it has used the browser."""
    return {key: store.get(f"{each.name}-portable", build, each, "portable") for key, each in _CASES.items()}[name]
