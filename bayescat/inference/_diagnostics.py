"""Convergence: the figures, the verdict and its wording."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayescat._display import plural

MAX_R_HAT, MIN_ESS = 1.01, 400


@dataclass(frozen=True)
class Diagnostics:
    """The largest R-hat and smallest bulk effective sample size of any variable, and the divergences."""

    r_hat_max: float
    ess_min: float
    divergences: int

    @property
    def problems(self) -> list[str]:
        """Each check that failed, with its remedy."""
        found = []
        if np.isnan(self.r_hat_max):
            found.append("R-hat needs at least two chains")
        elif self.r_hat_max > MAX_R_HAT:
            found.append(f"R-hat is {self.r_hat_max:.3f}, above {MAX_R_HAT} (raise tune and draws)")
        if not self.ess_min >= MIN_ESS:
            found.append(f"the smallest ESS is {self.ess_min:.0f}, below {MIN_ESS} (raise draws)")
        if self.divergences:
            found.append(f"{plural(self.divergences, 'divergence')} (raise target_accept, or tighten the priors)")
        return found


def mixing(draws: np.ndarray, method: str) -> np.ndarray:
    """Return ArviZ's "r_hat", "bulk" ESS or "tail" ESS of (chain, draw, n). It is NaN for a constant."""
    result = np.full(draws.shape[2], np.nan)
    varies = np.ptp(draws, axis=(0, 1)) > 1e-12 * np.abs(draws).max(axis=(0, 1))
    if varies.any() and (method != "r_hat" or len(draws) > 1):
        options = {} if method == "r_hat" else {"method": method, "prob": (0.05, 0.95) if method == "tail" else None}
        function = array_stats.rhat if method == "r_hat" else array_stats.ess
        with np.errstate(divide="ignore", invalid="ignore"):
            result[varies] = function(draws[:, :, varies], chain_axis=0, draw_axis=1, **options)
    return result


def diagnose(posterior: xr.Dataset, stats: xr.Dataset, skip: Collection[str]) -> Diagnostics:
    """Check every variable but those in `skip`."""
    leading = posterior.sizes["chain"], posterior.sizes["draw"]
    arrays = [value.to_numpy().reshape(*leading, -1) for name, value in posterior.items() if name not in skip]
    draws = np.concatenate([np.empty((*leading, 0)), *arrays], axis=2)
    divergences = int(stats["diverging"].sum())
    if not draws.size:
        return Diagnostics(1.0, float(np.prod(leading)), divergences)
    r_hat, ess = (np.fmax.reduce(sign * mixing(draws, method)) for sign, method in ((1, "r_hat"), (-1, "bulk")))
    return Diagnostics(float(r_hat), float(-ess), divergences)
