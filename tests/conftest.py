import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real data sets, which are not part of this repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("BAYESCAT_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("no reference data: set BAYESCAT_REFERENCE_DATA to its folder")
    return folder
