"""A change of variables under which a hierarchical posterior is nearly a standard normal.

Centring suits a parameter that a subject's data pin down, and non-centring one that they do not. Here each
subject's log-likelihood is approximated as a quadratic in their offsets b = sd z, with curvature H and slope
h - G means at zero. Given the group's variables, b is then nearly normal, with precision Q = H + diag(sd^-2),
and the sampler moves u in b = Q^-1 (h - G means) + chol(Q)^-T u. That is centred or not to the right degree for
every subject and direction at once, and removes the correlations between parameters.

The Jacobian is included, so a poor approximation costs speed, never correctness.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from bayescat.inference._density import Density


@dataclass(frozen=True)
class Geometry:
    """The map from the sampler's vector to the density's `common` and `own`."""

    origin: np.ndarray
    root: np.ndarray
    curvature: np.ndarray
    slope: np.ndarray
    coupling: np.ndarray
    sd_index: np.ndarray

    @classmethod
    def diagonal(
        cls, density: Density, common: np.ndarray, own: np.ndarray, scales: tuple[np.ndarray, np.ndarray]
    ) -> Self:
        """The non-centred form, shifted to a starting point and scaled by the priors."""
        precision = np.where(density.sd_index < 0, scales[1] ** -2.0, 0.0)
        curvature = np.tile(np.diag(precision), (density.n_subjects, 1, 1))
        coupling = np.zeros((*own.shape, density.n_means))
        return cls(common, np.diag(scales[0]), curvature, own * precision, coupling, density.sd_index)

    def refitted(self, density: Density, common: np.ndarray, own: np.ndarray) -> "Geometry":
        """Fit the quadratics by regressing gradients on warm-up draws, which averages over the posterior."""
        gradients = np.array([density(*point)[2] for point in zip(common, own, strict=True)])
        pooled = self.sd_index >= 0
        sd = np.where(pooled, np.exp(common[:, self.sd_index] if pooled.any() else 0.0), 1.0)[..., None, :]
        offsets, slopes = own * sd, (gradients + own * pooled) / sd
        means = common[:, : density.n_means]
        curvature, slope, coupling = map(np.empty_like, (self.curvature, self.slope, self.coupling))
        for s in range(density.n_subjects if density.n_own else 0):
            b, g = offsets[:, s], slopes[:, s]
            raw = -_regress(np.hstack([b, means]), g)[1 : 1 + density.n_own]
            # Only a positive curvature makes a normal distribution. Without a group, it alone sets the width.
            unit = np.outer(*[b.std(axis=0) + 1e-12] * 2)
            values, vectors = np.linalg.eigh((raw + raw.T) / 2 * unit)
            curvature[s] = (vectors * np.maximum(values, 0.0 if pooled.all() else 0.25)) @ vectors.T / unit
            rest = _regress(means, g + b @ curvature[s])
            slope[s], coupling[s] = rest[0], -rest[1:].T
        # Shrink the correlations, which few draws estimate poorly.
        spread = common.std(axis=0) + 1e-3 * np.diag(self.root)
        scaled = (common - common.mean(axis=0)) / spread
        trust = len(common) / (len(common) + 2 * density.n_common)
        correlation = trust * scaled.T @ scaled / len(common) + (1 - trust) * np.eye(density.n_common)
        root = spread[:, None] * np.linalg.cholesky(correlation)
        return Geometry(common.mean(axis=0), root, curvature, slope, coupling, self.sd_index)

    @property
    def size(self) -> int:
        return len(self.origin) + self.slope.size

    def forward(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, np.ndarray, np.ndarray]:
        """Return `common`, `own`, the log Jacobian, and the factors and means that the gradient reuses."""
        return _forward(vector, self.origin, self.root, self.curvature, self.slope, self.coupling, self.sd_index)

    def inverse(self, common: np.ndarray, own: np.ndarray) -> np.ndarray:
        head = np.linalg.solve(self.root, common - self.origin)
        *_, factors, means = self.forward(np.concatenate([head, np.zeros(own.size)]))
        sd = np.exp(np.append(common, 0.0)[self.sd_index])
        return np.concatenate([head, np.einsum("sji,sj->si", factors, own * sd - means).ravel()])

    def log_density(self, density: Density, vector: np.ndarray) -> tuple[float, np.ndarray]:
        common, own, log_jacobian, factors, means = self.forward(vector)
        value, to_common, to_own = density(common, own)
        state = vector, common, own, factors, means, self.root, self.coupling, self.sd_index
        return value + log_jacobian, _backward(np.ascontiguousarray(to_common), np.ascontiguousarray(to_own), *state)


def _regress(predictors: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Least squares with an intercept, which is the first row of the result."""
    centre, width = predictors.mean(axis=0), predictors.std(axis=0) + 1e-12
    slopes = np.linalg.lstsq((predictors - centre) / width, outcomes - outcomes.mean(axis=0), rcond=1e-6)[0]
    slopes /= width[:, None]
    return np.vstack([outcomes.mean(axis=0) - centre @ slopes, slopes])


@njit(cache=True, error_model="numpy")
def _solve_lower(factor: np.ndarray, x: np.ndarray) -> None:
    for i in range(len(x)):
        for j in range(i):
            x[i] -= factor[i, j] * x[j]
        x[i] /= factor[i, i]


@njit(cache=True, error_model="numpy")
def _solve_upper(factor: np.ndarray, x: np.ndarray) -> None:
    for i in range(len(x) - 1, -1, -1):
        for j in range(i + 1, len(x)):
            x[i] -= factor[j, i] * x[j]
        x[i] /= factor[i, i]


@njit(cache=True, error_model="numpy")
def _forward(
    vector: np.ndarray,
    origin: np.ndarray,
    root: np.ndarray,
    curvature: np.ndarray,
    slope: np.ndarray,
    coupling: np.ndarray,
    sd_index: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray, np.ndarray]:
    n_common, (n_subjects, n, n_means) = len(origin), coupling.shape
    common = origin.copy()
    for i in range(n_common):
        for j in range(i + 1):
            common[i] += root[i, j] * vector[j]
    per_sd, noise = np.ones(n), np.empty(n)
    for i in range(n):
        if sd_index[i] >= 0:
            per_sd[i] = np.exp(-common[sd_index[i]])
    own, means, factors = np.empty((n_subjects, n)), slope.copy(), np.zeros((n_subjects, n, n))
    log_jacobian = 0.0
    for s in range(n_subjects):
        factor, mean = factors[s], means[s]
        for i in range(n):
            for j in range(i + 1):
                entry = curvature[s, i, j] + (per_sd[i] ** 2 if i == j and sd_index[i] >= 0 else 0.0)
                for k in range(j):
                    entry -= factor[i, k] * factor[j, k]
                factor[i, j] = np.sqrt(entry) if i == j else entry / factor[j, j]
            log_jacobian += np.log(per_sd[i] / factor[i, i])
            for j in range(n_means):
                mean[i] -= coupling[s, i, j] * common[j]
            noise[i] = vector[n_common + s * n + i]
        _solve_lower(factor, mean)
        _solve_upper(factor, mean)
        _solve_upper(factor, noise)
        for i in range(n):
            own[s, i] = (mean[i] + noise[i]) * per_sd[i]
    return common, own, log_jacobian, factors, means


@njit(cache=True, error_model="numpy")
def _backward(
    to_common: np.ndarray,
    to_own: np.ndarray,
    vector: np.ndarray,
    common: np.ndarray,
    own: np.ndarray,
    factors: np.ndarray,
    means: np.ndarray,
    root: np.ndarray,
    coupling: np.ndarray,
    sd_index: np.ndarray,
) -> np.ndarray:
    """Carry the density's gradient back through `_forward`, and add that of the log Jacobian."""
    n_common, (n_subjects, n, n_means) = len(common), coupling.shape
    result, total = np.zeros(len(vector)), to_common.copy()
    per_sd, a, v, w = np.ones(n), np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        if sd_index[i] >= 0:
            per_sd[i] = np.exp(-common[sd_index[i]])
    for s in range(n_subjects):
        factor, at = factors[s], n_common + s * n
        for i in range(n):
            a[i] = to_own[s, i] * per_sd[i]
        _solve_lower(factor, a)
        for i in range(n):
            result[at + i] = v[i] = a[i]
        _solve_upper(factor, v)
        for p in range(n):
            for j in range(n_means):
                total[j] -= coupling[s, p, j] * v[p]
            if sd_index[p] < 0:
                continue
            # Raising Q[p, p] changes the factor L by L tril(w w'), its diagonal halved, where w = L^-1 e_p.
            for i in range(n):
                w[i] = 1.0 if i == p else 0.0
            _solve_lower(factor, w)
            to_precision, running = -v[p] * means[s, p], 0.0
            for i in range(p, n):
                to_precision -= vector[at + i] * w[i] * (running + 0.5 * w[i] * a[i]) + 0.5 * w[i] ** 2
                running += w[i] * a[i]
            total[sd_index[p]] -= 2 * per_sd[p] ** 2 * to_precision + to_own[s, p] * own[s, p] + 1
    for i in range(n_common):
        for j in range(i + 1):
            result[j] += root[i, j] * total[i]
    return result
