import pytest
import suites


@pytest.fixture
def check_suite(store, check_case, subtests):
    """Checks each case of `suite(*args)` as a subtest, and returns how many there are."""

    def check(lowering, suite, *args):
        cases = suites.tolerances(store, suite, *args)
        for name, tolerance in cases.items():
            with subtests.test(name):
                check_case(name, lowering, tolerance, suites.build, name, suite, *args)
        return len(cases)

    return check
