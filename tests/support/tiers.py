"""Leaves single cases of a test to `scripts/test --all`."""

import pytest


def slow(*values):
    """A case of `parametrize`, or of a fixture, whose features other quick tests cover."""
    return pytest.param(*values, marks=pytest.mark.slow)
