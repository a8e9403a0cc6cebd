"""Hierarchical Bayesian models of how people categorize."""

from importlib import import_module
from typing import Any

from bayescat._version import __version__

# Names load on first use: PyMC takes seconds to import, and help and input errors should not wait for it.
_HOMES = {
    "analysis.files": ["read_spec", "write_specs"],
    "analysis.result": ["Analysis"],
    "analysis.spec": ["Spec"],
    "comparison.checks": ["Checks", "check"],
    "comparison.criteria": ["Criteria", "loo"],
    "comparison.likelihood_ratio": ["GSquared", "nested_test", "saturated_test"],
    "comparison.recovery": ["Recovery", "recover"],
    "comparison.result": ["Comparison", "load"],
    "comparison.run": ["compare", "compare_metrics"],
    "comparison.sensitivity": ["prior_sensitivity"],
    "comparison.strategy": ["Strategies", "strategies"],
    "data.designs": ["Design"],
    "data.example": ["example_trials"],
    "data.read": ["read_stimuli", "read_trials"],
    "data.summary": ["DataSummary", "describe"],
    "data.trials": ["Trials"],
    "errors": [
        "BayescatError",
        "ConvergenceWarning",
        "DataError",
        "DroppedRowsWarning",
        "FileFormatError",
        "ModelError",
        "NotApplicableError",
    ],
    "inference.hierarchy": ["build"],
    "inference.point": ["PointFit", "fit_map", "fit_ml"],
    "inference.posterior": ["Fit"],
    "inference.prediction": ["Prediction", "predict", "simulate"],
    "inference.priors": ["priors"],
    "inference.sampling": ["fit"],
    "models.catalogue": ["Model"],  # by this route the built-in names are taken before a custom model is defined
    "models.density": ["Density"],
    "models.exemplar": ["DEM", "GCM"],
    "models.guessing": ["BiasedGuess", "Guess"],
    "models.linear": ["GLC"],
    "models.optimal": ["Optimal"],
    "models.parameter": ["Parameter", "Quantity"],
    "models.prior": ["Prior"],
    "models.prototype": ["Prototype"],
    "models.quadratic": ["GQC"],
    "models.rules": ["Conjunctive", "Unidimensional"],
    "models.shapes": ["ShapeDensity"],
    "models.spc": ["SPC"],
    "report.latex": ["to_latex"],
    "report.write": ["write_report"],
}
_SUBPACKAGES = ["affine", "datasets", "plots"]
__all__ = ["__version__", *_SUBPACKAGES, *(name for names in _HOMES.values() for name in names)]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"bayescat.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bayescat.{module}"), name)
    raise AttributeError(f"module 'bayescat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
