"""Splits a long list of cases between `make test` and the sweeps of `make test-all`."""

import pytest


def sampled(cases, quick):
    """Parameters for each of the cases. Those that are not among `quick` are marked as a sweep."""
    assert all(case in cases for case in quick)
    return [pytest.param(case, marks=() if case in quick else pytest.mark.sweep) for case in cases]
