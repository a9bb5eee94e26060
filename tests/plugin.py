"""Shared by tests and doctests."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import HealthCheck, settings

import foldwise

settings.register_profile(
    "quick",
    max_examples=20,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _names_for_examples(doctest_namespace):
    """Examples read as they would after `from foldwise import *`."""
    doctest_namespace.update({name: getattr(foldwise, name) for name in foldwise.__all__})
    doctest_namespace.update(pl=pl, cs=cs, np=np)
