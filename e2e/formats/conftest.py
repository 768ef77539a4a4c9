import pytest
import suites


@pytest.fixture
def check_suite(store, check_case, subtests):
    """Checks each case of `suite(*args)` as a subtest, and returns those that pass."""

    def check(lowering, suite, *args):
        passed = []
        for name, tolerance in suites.tolerances(store, suite, *args).items():
            with subtests.test(name):
                passed.append(check_case(name, lowering, tolerance, suites.build, name, suite, *args))
        return passed

    return check
