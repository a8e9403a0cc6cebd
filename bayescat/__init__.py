"""Hierarchical Bayesian models of how people categorize."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayescat._version import __version__

if TYPE_CHECKING:
    pass

# Names load on first use: PyMC takes seconds to import, and help and input errors should not wait for it.
_HOMES = {
    "data.trials": ["Trials"],
    "data.read": ["read_trials"],
    "data.example": ["example_trials"],
    "errors": [
        "BayescatError",
        "ConvergenceWarning",
        "DataError",
        "DroppedRowsWarning",
        "FileFormatError",
        "ModelError",
        "NotApplicableError",
    ],
    "models.base": ["Model"],
    "models.parameter": ["Parameter", "Quantity"],
    "models.prior": ["Prior"],
    "models.linear": ["GLC"],
    "models.quadratic": ["GQC"],
    "models.exemplar": ["DEM", "GCM"],
    "models.optimal": ["Optimal"],
    "models.guessing": ["BiasedGuess", "Guess"],
    "models.rules": ["Conjunctive", "Unidimensional"],
    "models.spc": ["SPC"],
    "models.prototype": ["Prototype"],
    "models.density": ["Density"],
    "comparison.likelihood_ratio": ["GSquared", "nested_test", "saturated_test"],
    "inference.point": ["PointFit", "fit_map", "fit_ml"],
    "inference.hierarchy": ["build"],
    "inference.sampling": ["fit"],
    "inference.posterior": ["Fit"],
    "inference.priors": ["priors"],
    "comparison.criteria": ["Criteria", "loo"],
    "comparison.result": ["Comparison", "load"],
    "comparison.run": ["compare", "compare_metrics"],
}
_SUBPACKAGES = ["affine", "plots"]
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
