import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the repository."""
    if not os.environ.get("TOOLEXP_PUBLIC_DATA"):
        pytest.skip("TOOLEXP_PUBLIC_DATA is not set")
    return Path(os.environ["TOOLEXP_PUBLIC_DATA"])
