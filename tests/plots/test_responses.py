import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayescat as bc
from tests import simulated


def test_the_line_drawn_is_the_fitted_bound(group):
    _, ax = plt.subplots()
    bc.plots.bounds(group, ["s02"], [ax])
    points = ax.collections[-1].get_paths()[0].vertices
    mean = group.idata["posterior"].sel(subject="s02").mean(("chain", "draw"))
    assert np.abs(points @ mean["a"].to_numpy() + mean["intercept"].item()).max() < 2


def test_labels_are_not_read_as_formulas():
    frame = simulated.stimuli([9]).assign(subject=r"$\nope$").replace({"A": r"$\bad$"})
    figure = bc.plots.bounds(bc.fit(simulated.trials(frame), "guess", progress=False))
    figure.savefig("plot.png")
    assert figure.axes[0].get_title() == r"\$\nope\$"


def test_an_unknown_subject_is_named(group):
    with pytest.raises(bc.BayescatError, match="no subject 's9'"):
        bc.plots.bounds(group, ["s9"])
