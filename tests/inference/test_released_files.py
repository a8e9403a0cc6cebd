"""Files that a release saved, from simulated data and with short chains, beside the tables that it printed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayescat as bc
from bayescat.inference._storage import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request):
    return Path(__file__).parents[1] / "saved" / f"format-{request.param}"


def assert_holds(table, path):
    """A later version may add rows and columns."""
    printed = pd.read_csv(path, index_col=0)
    np.testing.assert_allclose(table.loc[printed.index, printed.columns].astype(float), printed.astype(float), 1e-6)


def test_a_fit_opens_whole(folder):
    fit = bc.load(folder / "fit.nc")
    priors = {"c_sd": bc.Prior("HalfNormal", sigma=0.5)}
    options = {"formulas": {"gamma": "~ C(block)"}, "fixed": {"bias": 0.5}, "shared": ["w"], "priors": priors}
    assert fit.model == bc.DEM(**options, lapse=True)
    assert (len(fit.trials), fit.settings["seed"], fit.converged) == (120, 1, False)
    assert_holds(fit.summary(), folder / "fit-summary.csv")
    assert_holds(fit.contrast("block", 2, 1), folder / "fit-contrast.csv")
    assert bc.loo(fit).elpd_loo == pytest.approx(-59.192, abs=0.001)


def test_a_comparison_opens_whole_and_its_draws_keep_their_meaning(folder):
    result = bc.load(folder / "comparison.nc")
    assert_holds(result.table, folder / "comparison-table.csv")
    for name, row in result.table.iterrows():
        assert bc.loo(result.fits[name]).elpd_loo == pytest.approx(row["elpd_loo"], abs=1e-6)
        predicted = bc.predict(result.ml[name]).table[["p[A]", "p[B]"]].to_numpy()
        assert np.log(predicted[result.trials.counts > 0]).sum() == pytest.approx(row["log_lik"], abs=1e-6)
    assert "did not converge" in str(result)
