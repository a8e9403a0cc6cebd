import re
import warnings
from pathlib import Path

import pytest

import bayescat as bc

ROOT = Path(__file__).parents[1]


def run_examples(page):
    names = {"__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    return names


def test_the_data_page():
    names = run_examples("docs/data.md")
    assert (len(names["late"]), len(names["pooled"])) == (800, 30)
    assert names["group"].frame.equals(names["trials"].frame)


def test_the_reports_pages_specification_is_valid():
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/reports.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    Path("spec.toml").write_text(text, encoding="utf-8")
    assert bc.read_spec("spec.toml").models["attentive"].priors["gamma"].arguments == {"lower": 0, "upper": 10}


def test_the_groups_page():
    change = run_examples("docs/groups.md")["fit"].contrast("block", 3, 1).loc["noise"]
    assert change["lower"] < 0 < change["upper"]  # the simulated subjects do not change


def test_the_checking_page():
    names = run_examples("docs/checking.md")
    assert len(names["checks"].flagged) > 4  # a line for a curved bound
    assert (len(names["study"]), len(names["truth"])) == (3000, 30)


def test_the_comparing_page():
    assert run_examples("docs/comparing.md")["result"].table.index[0] == "gqc"


def test_the_custom_model_goes_through_a_comparison_and_its_file():
    circle = run_examples("docs/extending.md")["Circle"](shared=["noise"])
    with warnings.catch_warnings(action="ignore", category=bc.ConvergenceWarning):
        bc.compare(bc.example_trials(), [circle, "guess"], draws=100, tune=100, seed=1, progress=False).save("own.nc")
        fit = bc.load("own.nc").fits["circle"]
        assert fit.model == circle
        assert fit.summary().loc["radius_group", "mean"] == pytest.approx(17, abs=2)


@pytest.mark.parametrize("name", [name for name in bc.__all__ if name != "__version__"])
def test_every_public_name_exists_and_is_documented(name):
    assert getattr(bc, name).__doc__
