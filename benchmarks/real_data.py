"""Analyses of real data sets with the rival models and group designs.

Name the ones to run, or none for all: python benchmarks/real_data.py lab kruschke four noise bambi dots
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
import reference_data
from scipy.stats import norm

import bayescat as bc

_SHOWN = ["n_params", "aic", "elpd_loo", "elpd_diff", "dse", "r_hat_max", "ess_min", "divergences", "converged"]
_FAMILIES = {"rand": "guess", "bias": "biased-guess", "unix": "unidimensional", "uniy": "unidimensional"}
_FAMILIES |= {"glc": "glc", "gcc": "conjunctive"}


def _exact(row: pd.Series, trials: pd.DataFrame) -> float:
    """The log-likelihood at one of the lab's fits, by its own definitions but without clipping z."""
    x, y, is_a = trials["x"], trials["y"], trials["response"] == "A"
    kind, variant = row["model"].split("_")[1], row["model"][-1]
    if kind in ("rand", "bias"):
        p = 0.5 if kind == "rand" else row["p1"]
        return max(np.log(np.where(side, p, 1 - p)).sum() for side in (is_a, ~is_a))
    if kind == "gcc":
        across, up = {"0": (1, 1), "1": (-1, 1), "2": (1, -1), "3": (-1, -1)}[variant]
        zx, zy = across * (x - row["p1"]) / row["p3"], up * (y - row["p2"]) / row["p3"]
        outside = np.logaddexp(norm.logcdf(-zx), norm.logcdf(zx) + norm.logcdf(-zy))
        return np.where(is_a, outside, norm.logcdf(zx) + norm.logcdf(zy)).sum()
    if kind == "glc":
        z = (row["p1"] * x + np.sqrt(1 - row["p1"] ** 2) * y + row["p2"]) / row["p3"]
    else:
        z = (trials[kind[-1]] - row["p1"]) / row["p2"]
    return norm.logcdf(np.where(is_a == (variant == "0"), z, -z)).sum()


def lab() -> bool:
    """Maximum likelihood against the fits of the lab that collected diagonal.csv."""
    theirs = pd.read_csv(reference_data.path("diagonal_lab_fits.csv"))
    frame = pd.read_csv(reference_data.path("diagonal.csv")).query("block in [1, 3, 7]").dropna(subset="response")
    cells = frame.groupby(["subject", "block"])
    frame[["x", "y"]] = cells[["x", "y"]].transform(lambda v: 100 * (v - v.min()) / (v.max() - v.min()))
    parts = dict(list(frame.groupby(["subject", "block"])))
    theirs["family"] = theirs["model"].str.split("_").str[1].map(_FAMILIES)
    theirs["exact"] = [_exact(row, parts[row["subject"], row["block"]]) for _, row in theirs.iterrows()]
    trials = bc.Trials(frame, ["x", "y"])
    ours = pd.concat({name: bc.fit_ml(trials, name, by="block").table for name in set(_FAMILIES.values())})
    theirs = theirs.join(ours[["log_lik", "n_params"]], on=["family", "subject", "block"])
    shortfall = (theirs["exact"] - theirs["log_lik"]).max()
    print(f"{len(theirs)} lab fits. Largest excess of their exact log-likelihood over ours: {shortfall:.2g}")

    def winners(column: pd.Series) -> pd.Series:
        return theirs.loc[column.groupby([theirs["subject"], theirs["block"]]).idxmin()].set_index(
            ["subject", "block"]
        )["family"]

    stated = winners(theirs["bic"])
    mine = ours["bic"].unstack(0).idxmin(axis=1).loc[stated.index]
    penalty = theirs["bic"] - 2 * theirs["nll"]
    print(f"The BIC winner agrees in {(mine == stated).sum()} of {len(mine)} subject-blocks")
    print(f"  with their likelihoods unclipped: {(mine == winners(penalty - 2 * theirs['exact'])).sum()}")
    print(f"  with our optima and their penalties: {(mine == winners(penalty - 2 * theirs['log_lik'])).sum()}")
    print(pd.crosstab(stated.rename("lab"), mine.rename("bayescat")))
    print("Fits whose clipped likelihood beats our optimum:", int((-theirs["nll"] > theirs["log_lik"] + 0.01).sum()))
    return bool(shortfall < 1e-4)


def kruschke() -> bool:
    """The hierarchical GCM for Kruschke's (1993) 40 subjects."""
    model = bc.GCM(distance="cityblock", fixed={"bias": 0.5})
    fit = bc.fit(reference_data.trials("kruschke1993"), model, seed=1, progress=False)
    print(fit)
    return fit.converged


def four() -> bool:
    """Four categories, under the models that are defined for them."""
    result = bc.compare(
        reference_data.trials("four_categories"), ["spc", "prototype", "density", "dem"], seed=1, progress=False
    )
    print(result.table[_SHOWN].round(3).to_string())
    return bool(result.table["converged"].all())


def noise() -> bool:
    """The change in a linear bound from the first block of learning to the third."""
    trials = reference_data.trials("diagonal")
    model = bc.GLC(formulas={"slopes": "~ C(block)", "offset": "~ C(block)"})
    fit = bc.fit(trials.select(trials.frame["block"] <= 3), model, seed=1, progress=False)
    print(fit.contrast("block", 3, 1).round(3).to_string(), fit.diagnostics, sep="\n")
    return fit.converged


def bambi() -> bool:
    """The hierarchical GLC against bambi's probit mixed model, under the same priors."""
    import arviz as az
    import bambi as bmb

    trials = reference_data.trials("diagonal24")
    frame = trials.frame.assign(b=lambda f: (f["response"] == "B").astype(int))
    frame[["x", "y"]] = (trials.stimuli - trials.stimuli.mean(axis=0)) / trials.stimuli.std(axis=0)
    priors = {}
    for term, varying, scale in (("Intercept", "1", 1), ("x", "x", 2), ("y", "y", 2)):
        priors[term] = bmb.Prior("Normal", mu=0, sigma=scale)
        priors[f"{varying}|subject"] = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=scale / 2))
    peer = bmb.Model("b ~ x + y + (x + y | subject)", frame, family="bernoulli", link="probit", priors=priors)
    tree = peer.fit(inference_method="nutpie", draws=1000, tune=500, chains=4, random_seed=1, progressbar=False)
    names = {"offset_mu": "Intercept", "slopes_mu[x]": "x", "slopes_mu[y]": "y", "offset_sd": "1|subject_sigma"}
    names |= {"slopes_sd[x]": "x|subject_sigma", "slopes_sd[y]": "y|subject_sigma"}
    theirs = az.summary(tree, var_names=list(names.values()), round_to="none").loc[list(names.values())].set_axis(names)
    fit = bc.fit(trials, "glc", seed=1, progress=False)
    ours = az.summary(fit.idata, var_names=["offset_mu", "slopes_mu", "offset_sd", "slopes_sd"], round_to="none")
    table = ours[["mean", "sd"]].join(theirs[["mean", "sd"]], rsuffix="_bambi")
    table["z"] = (ours["mean"] - theirs["mean"]) / np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
    print(table.round(3).to_string(), "z is the difference in Monte Carlo standard errors", sep="\n")
    return bool(table["z"].abs().max() < 3)


def dots() -> bool:
    """The test phase of Hu & Nosofsky's (2022) dot patterns, with the training patterns in memory."""
    frame, dims = (pd.read_csv(reference_data.path("dots.csv")), [f"{axis}{n}" for n in range(1, 10) for axis in "xy"])
    memory, equal = frame.loc[frame["phase"] == "train", ["subject", "category", *dims]], {"w": 1 / len(dims)}
    models = [
        bc.ShapeDensity(memory=memory),
        bc.Prototype(memory=memory, fixed=equal),
        bc.GCM(memory=memory, fixed=equal),
    ]
    result = bc.compare(
        bc.Trials(frame[frame["phase"] == "test"], dims), models, draws=500, tune=200, seed=1, progress=False
    )
    print(result.table[_SHOWN].round(3).to_string(), result.fits["shape-density"], sep="\n\n")
    return bool(result.table["converged"].all())


def main() -> int:
    analyses: dict[str, Callable[[], bool]] = {f.__name__: f for f in (lab, kruschke, four, noise, bambi, dots)}
    met = True
    for name in sys.argv[1:] or analyses:
        print(f"\n== {analyses[name].__doc__}", flush=True)
        passed = analyses[name]()
        print("met" if passed else "MISSED", flush=True)
        met &= passed
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
