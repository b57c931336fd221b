import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets, which the project may not redistribute."""
    directory = os.environ.get("CELLFATE_DATA")
    if not directory:
        pytest.skip("CELLFATE_DATA does not name the directory of public data sets")
    return Path(directory)
