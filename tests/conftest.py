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
    folder = Path(__file__).parents[1] / os.environ.get("BAYESCAT_REFERENCE_DATA", default)
    if not folder.is_dir():
        pytest.skip("no reference data: set BAYESCAT_REFERENCE_DATA to its folder")
    return folder


@pytest.fixture
def uncompiled(monkeypatch):
    """Evaluate likelihoods with NumPy. For a few small fits that is quicker than compiling each model."""
    from bayescat.inference import _compile, _problem

    monkeypatch.setattr(_problem, "compiled", _compile.interpreted)
    monkeypatch.setattr(_problem, "_COMPILED", {})


@pytest.fixture(scope="session")
def group():
    """Six simulated subjects with linear bounds, and their hierarchical GLC."""
    import bayescat as bc
    from tests import simulated

    frame = simulated.stimuli([90, 80, 100, 70, 90, 85], seed=5)
    frame = simulated.respond(frame, "glc", lambda s: simulated.line(40 + 8 * int(s[1:]), 8 + int(s[1:])))
    return bc.fit(simulated.trials(frame), "glc", seed=1, progress=False)
