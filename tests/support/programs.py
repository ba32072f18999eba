"""Finds the outside programs that tests run."""

import os
import shutil

import pytest


def need(name):
    """The path of a program. Without it a test is skipped or, in CI, fails."""
    path = shutil.which(name)
    if path is None:
        give_up = pytest.fail if "FEWBITS_REQUIRE_TOOLS" in os.environ else pytest.skip
        give_up(f"{name} is not installed")
    return path
