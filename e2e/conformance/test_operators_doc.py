"""The op table covers the published lists, every op has samples, and docs/operators.md says so."""

import pytest
from op_sources import SOURCES
from operators_doc import PAGE, op_table, published_lists, render, results_in_page
from test_random_numbers import CALLS as RANDOM_CALLS

pytestmark = pytest.mark.exports

# ATen ops whose cases are among those of the quantized files.
ELSEWHERE = {"_weight_int8pack_mm"}


def test_no_published_op_is_missing():
    names = [name for names in published_lists().values() for name in names]
    keys, key_of = op_table(names)
    assert [name for name in names if key_of[name] not in keys] == []


def test_every_aten_op_has_samples():
    keys, _ = op_table([])
    random = {name.partition(".")[0] for name, *_ in RANDOM_CALLS.values()}
    assert {key for key in keys if "." not in key} == SOURCES.keys() | random | ELSEWHERE


def test_page_is_current():
    passed, left_out = results_in_page()
    assert passed.keys() == SOURCES.keys(), "run `make conformance`"
    assert PAGE.read_text() == render(passed, left_out), "run `make conformance`"
