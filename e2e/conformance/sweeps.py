"""Splits a table of cases into the few that always run and the rest, which `make conformance` adds."""

from dataclasses import replace

import pytest
from table import table_test

PROFILES = ("baseline", "software", "integrated", "discrete")


def in_lowerings(cases, *lowerings):
    return [replace(case, lowerings=lowerings) for case in cases]


def portable_test(cases, **load_options):
    return table_test(in_lowerings(cases, "portable"), **load_options)


def slow_test(cases, lowering="portable", delegated=None, **load_options):
    return pytest.mark.slow(table_test(in_lowerings(cases, lowering), delegated=delegated, **load_options))
