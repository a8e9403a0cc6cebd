"""The log density of the PyMC model as a function of flat arrays, with discrete alternatives summed out."""

from collections.abc import Sequence
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph

from bayescat.inference._compile import compiled, interpreted
from bayescat.inference._pooling import Role, Variable
from bayescat.inference.hierarchy import Hierarchy

type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]  # dimensions and draws, by name


class Density:
    """The posterior's log density and gradient.

    `common` holds the means and effects, then the log standard deviations. `own` has a row per subject.
    Only the priors are compiled here: the likelihood is the function that maximum likelihood also uses.
    """

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy, self.problem = hierarchy, hierarchy.problem
        problem, model, variables = self.problem, hierarchy.model, hierarchy.variables
        self.n_subjects = len(problem.trials.subjects)
        means = [v for v in variables if not v.role.is_local and not v.role.is_sd]
        self.common_variables = means + [v for v in variables if v.role.is_sd]
        self.own_variables = [v for v in variables if v.role.is_local]
        self.parts = _slices(self.common_variables) | _slices(self.own_variables)
        self.n_means, self.n_common, self.n_own = map(_size, (means, self.common_variables, self.own_variables))
        self.sd_index = np.array([at for v in self.own_variables for at in self._sd_positions(v)], dtype=np.int64)

        self._common = pt.tensor("common", shape=(self.n_common,), dtype="float64")
        self._own = pt.tensor("own", shape=(None, self.n_own), dtype="float64")
        self._values = {}
        for variable in variables:
            local, part = variable.role.is_local, self.parts[variable.name]
            flat = self._own[:, part] if local else self._common[part]
            self._values[variable.name] = flat.reshape((*[self._own.shape[0]] * local, *variable.shape))
        # A variable with the user's prior is sampled as its link coordinate, so no round trip is needed.
        tensors = {v.name: pt.exp(self._values[v.name]) if v.role.is_sd else self._values[v.name] for v in variables}
        parts = hierarchy.coordinates(problem.cells, problem.cell_subject, tensors)
        coordinates = pt.concatenate(parts, axis=1) if parts else pt.zeros((len(problem.cells), 0))
        self._swap = {model.rvs_to_values[hierarchy.random[name]]: value for name, value in self._values.items()}
        log_prior = graph_replace(model.logp(), self._swap, strict=False)
        log_prior = rewrite_graph(log_prior, include=["local_remove_check_parameter"])
        pull = coordinates.type("pull")
        gradients = pt.grad(
            log_prior + (pull * coordinates).sum(), [self._common, self._own], disconnected_inputs="ignore"
        )
        graph = [self._common, self._own, pull], [coordinates, log_prior, *gradients]
        self._priors = compiled(*graph, brief=True) if parts else interpreted(*graph)
        self._no_pull = np.zeros((len(problem.cells), problem.n_coordinates))
        self._likelihood = problem.likelihood(problem.rows)
        self._chooser = problem.cell_subject[problem.rows.cell] * (hierarchy.pooling != "complete")
        self._first_rows = np.flatnonzero(np.diff(self._chooser, prepend=-1))

    def _sd_positions(self, variable: Variable) -> np.ndarray:
        """Where in `common` each element's log standard deviation is, or -1 if it has none."""
        suffix = {Role.Z: "sd", Role.EFFECT_Z: "effect_sd"}.get(variable.role)
        size = prod(variable.shape)
        if suffix is None:
            return np.full(size, -1)
        part = self.parts[f"{variable.block.stem}_{suffix}"]
        return np.repeat(np.arange(part.start, part.stop), size // (part.stop - part.start))

    def __call__(self, common: np.ndarray, own: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        coordinates = self._priors(common, own, self._no_pull)[0]
        log_lik, pull, *variants = self._likelihood(coordinates)
        if len(variants) > 1:
            mixed, shares = self._mixture(variants)
            log_lik = np.asarray(mixed)
            weights = shares[:, self._chooser, None] * self.problem.rows.counts
            pull = self._likelihood(coordinates, weights)[1]
        _, log_prior, *gradients = self._priors(common, own, np.ascontiguousarray(pull))
        return float(log_lik) + float(log_prior), gradients[0], gradients[1]

    def _mixture(self, variants: Sequence[np.ndarray]) -> tuple[float, np.ndarray]:
        """The log-likelihood averaged over alternatives, and each one's probability for each subject."""
        counts = self.problem.rows.counts
        by_row = np.stack([np.einsum("rk,rk->r", np.maximum(each, -1e100), counts) for each in variants])
        totals = np.add.reduceat(by_row, self._first_rows, axis=1)
        top = totals.max(axis=0)
        shares = np.exp(totals - top)
        return float((top + np.log(shares.mean(axis=0))).sum()), shares / shares.sum(axis=0)

    def alternatives(self, common: np.ndarray, own: np.ndarray, rng: np.random.Generator) -> Variables:
        """Return each alternative's probability given each draw, and one alternative drawn by them."""
        leading = common.shape[:2]
        points = (self._priors(common[at], own[at], self._no_pull)[0] for at in np.ndindex(leading))
        shares = np.array([self._mixture(self._likelihood(point)[2:])[1].T for point in points])
        dims = () if self.hierarchy.pooling == "complete" else ("subject",)
        shares = shares.reshape(*leading, *shares.shape[2 - len(dims) :])
        drawn = (shares.cumsum(axis=-1)[..., :-1] < rng.random((*shares.shape[:-1], 1))).sum(axis=-1)
        return {"alternative": (dims, drawn), "alternative_probability": ((*dims, "option"), shares)}

    def variables(self, common: np.ndarray, own: np.ndarray) -> Variables:
        """Return the dimensions and values of the PyMC model's variables, for draws along leading axes."""
        model = self.hierarchy.model
        named = [*model.free_RVs, *model.deterministics]
        if not named:
            return {}
        outputs = graph_replace(model.replace_rvs_by_values(named), self._swap, strict=False)
        batches = {self._common: pt.dtensor3(), self._own: pt.dtensor4()}
        values = interpreted(list(batches.values()), vectorize_graph(outputs, batches))(common, own)
        dims = [tuple(model.named_vars_to_dims.get(variable.name, ())) for variable in named]
        return {variable.name: (dim, value) for variable, dim, value in zip(named, dims, values, strict=True)}


def _size(variables: list[Variable]) -> int:
    return sum(prod(variable.shape) for variable in variables)


def _slices(variables: list[Variable]) -> dict[str, slice]:
    return {v.name: slice(_size(variables[:i]), _size(variables[: i + 1])) for i, v in enumerate(variables)}
