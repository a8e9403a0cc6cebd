"""A model laid out over a set of trials: the one route from coordinates to response probabilities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayescat.data.trials import Trials
from bayescat.errors import ModelError
from bayescat.inference import _design
from bayescat.inference._blocks import resolve_parameters
from bayescat.inference._compile import compiled, interpreted
from bayescat.inference._native.frames import COMPILING
from bayescat.inference._native.likelihood import Graph, Likelihood, Program
from bayescat.inference._native.trace import Untraceable
from bayescat.models._links import Tensor
from bayescat.models.base import Model, Tensors, log_add
from bayescat.models.catalogue import BUILT_IN, check_applies, resolve
from bayescat.models.parameter import Quantity

# Compiled likelihoods by model structure. Data are inputs, so one serves every data set in a process.
_COMPILED: dict[Any, Any] = {}  # by PyTensor
_GENERATED: dict[Any, Any] = {}
_ROWS_PER_CALL = 8192


@dataclass(frozen=True)
class Rows:
    """Distinct rows, each with its cell, its counts of responses and the model's inputs."""

    cell: np.ndarray
    counts: np.ndarray
    inputs: dict[str, np.ndarray]

    def take(self, index: np.ndarray, cell: np.ndarray) -> "Rows":
        return Rows(cell, self.counts[index], {name: array[index] for name, array in self.inputs.items()})


class Problem:
    """A model and trials, checked against each other.

    A *cell* is a subject at one combination of the formulas' variables, so it has one set of parameters.
    Trials that a model cannot tell apart are merged into one row, which is computed once.
    """

    def __init__(self, trials: Trials, model: str | Model, pooling: str = "none", with_priors: bool = True) -> None:
        self.trials, self.model, self.pooling = trials, resolve(model), pooling
        check_applies(self.model, trials)
        self.blocks, fixed = resolve_parameters(self.model, trials, with_priors)
        self.alternatives = tuple(self.model.alternatives(trials))
        edges = np.cumsum([0, *(block.size for block in self.blocks)])
        self.n_coordinates = int(edges[-1])
        self.columns = [slice(int(edges[i]), int(edges[i + 1])) for i in range(len(self.blocks))]
        self.fixed = {name: value[None].copy() for name, value in fixed.items()}
        self.constants = {name: np.array(value, order="C") for name, value in self.model.constants(trials).items()}

        variables = dict.fromkeys(name for block in self.blocks for name in block.design.variables)
        self.covariates = _design.covariates(trials, variables)
        codes = [pd.factorize(column)[0] for _, column in self.covariates.items()]
        first, cell = distinct([trials.subject_index, *codes])
        self.cells = self.covariates.iloc[first].reset_index(drop=True)
        self.cell_subject = trials.subject_index[first]

        inputs = {name: np.asarray(value) for name, value in self.model.inputs(trials).items()}
        for name, value in inputs.items():
            if value.shape[:1] != cell.shape:
                raise ModelError(f"The input {name!r} of {self.model!r} must have one entry per row of the trials.")
        # Pooled completely, subjects have the same parameters in every form, so they get the same inputs too.
        self._by_subject = {
            name: np.broadcast_to(value.mean(axis=0), value.shape) if pooling == "complete" else value
            for name, value in self.model._subject_inputs(trials).items()
        }
        inputs |= self.subject_inputs(trials.subject_index, len(cell))
        first, self.row_of_trial = distinct([cell, *inputs.values()])
        counts = np.zeros((len(first), len(trials.labels)))
        np.add.at(counts, self.row_of_trial, trials.counts)
        self.rows = Rows(cell[first], counts, {name: np.ascontiguousarray(v[first]) for name, v in inputs.items()})

    @property
    def n_variants(self) -> int:
        return max(len(self.alternatives), 1)

    def subject_inputs(self, subject: np.ndarray | None, count: int) -> dict[str, np.ndarray]:
        """Return these subjects' own inputs or, `count` times, the average subject's."""
        return {
            name: np.tile(value.mean(axis=0), (count, 1)) if subject is None else value[subject]
            for name, value in self._by_subject.items()
        }

    def subject_rows(self, subject: int) -> tuple[np.ndarray, np.ndarray, Rows]:
        """Return a subject's cells, the positions of their rows, and those rows with cells counted from zero."""
        cells = np.flatnonzero(self.cell_subject == subject)
        index = np.arange(*np.searchsorted(self.rows.cell, [cells[0], cells[-1] + 1]))
        return cells, index, self.rows.take(index, self.rows.cell[index] - cells[0])

    def values(self, coordinates: Sequence[Tensor], fixed: Tensors, n_cells: Tensor) -> dict[str, Tensor]:
        """Return every parameter on its own scale, from each block's (cells, size) coordinates."""
        params = {}
        for block, part in zip(self.blocks, coordinates, strict=True):
            value = block.link.value(pt.specify_shape(part, (None, block.size)))
            params[block.name] = value[:, 0] if block.parameter.axis is None else value
        for name, value in fixed.items():
            params[name] = pt.alloc(value, n_cells, *value.type.shape[1:])
        return params

    def log_probs(self, params: Tensors, cell: Tensor, data: Tensors) -> list[Tensor]:
        """Return the (rows, categories) log probabilities under each alternative."""
        per_row = {name: value[cell] for name, value in self.model._coefficients(params, data).items()}
        result = self.model.log_probs(per_row, data)
        variants = list(result) if isinstance(result, list | tuple) else [result]
        if len(variants) != self.n_variants or any(getattr(each, "ndim", None) != 2 for each in variants):
            raise ModelError(f"log_probs of {self.model!r} must return (rows, categories), once per alternative.")
        n_labels = len(self.trials.labels)
        variants = [pt.specify_shape(each, (None, n_labels)) for each in variants]
        if not self.model.lapse:
            return variants
        lapse = params["lapse"]
        attend, guess = pt.log1p(-lapse)[cell, None], pt.log(lapse / n_labels)[cell, None]
        return [log_add(attend + each, guess) for each in variants]

    def quantities(self, params: Tensors, constants: Tensors) -> list[Quantity]:
        """Return what the model reports, with angles wrapped around zero."""
        lapse = [Quantity("lapse", params["lapse"])] if self.model.lapse else []
        return [
            Quantity(q.name, q.value if q.period is None else wrap(q.value, q.period), q.axis, q.period, q.used)
            for q in (*self.model.report(params, constants, self.trials), *lapse)
        ]

    def _symbols(self) -> tuple[Tensor, dict[str, Tensor], dict[str, Tensor], dict[str, Tensor]]:
        coordinates = pt.tensor("coordinates", dtype="float64", shape=(None, self.n_coordinates))
        fixed, constants = symbols(self.fixed), symbols(self.constants)
        params = self.values([coordinates[:, part] for part in self.columns], fixed, coordinates.shape[0])
        return coordinates, fixed, constants, params

    def _likelihood_graph(self) -> tuple[list[Tensor], list[Tensor]]:
        coordinates, fixed, constants, params = self._symbols()
        cell, inputs = pt.lvector("cell"), symbols(self.rows.inputs, rows=True)
        weights = pt.tensor("weights", dtype="float64", shape=(self.n_variants, None, len(self.trials.labels)))
        variants = self.log_probs(params, cell, {**constants, **inputs})
        total = sum(weighted(weights[i], each).sum() for i, each in enumerate(variants))
        gradient = pt.grad(total, coordinates, disconnected_inputs="ignore")
        arguments = [coordinates, weights, cell, *inputs.values(), *fixed.values(), *constants.values()]
        return arguments, [total, gradient, *variants]

    @cached_property
    def _structure(self) -> tuple[Any, ...]:
        """All that compiled code depends on."""
        kinds = [symbols(self.rows.inputs, rows=True), symbols(self.fixed), symbols(self.constants)]
        model: Any = self.model
        if type(model) in BUILT_IN:  # its graph depends on which parameters an option names, not on the values given
            named = {option: frozenset(getattr(model, option)) for option in ("fixed", "priors", "formulas")}
            model = type(model), frozenset((model._options() | named).items())
        return (
            model,
            len(self.trials.labels),
            self.n_variants,
            tuple((block.name, block.link, block.size) for block in self.blocks),
            tuple((name, symbol.type) for group in kinds for name, symbol in group.items()),
        )

    def _once[T](self, purpose: str, make: Callable[[], T], kept: dict[Any, Any] = _GENERATED) -> T:
        with COMPILING:
            if (key := (purpose, self._structure)) not in kept:
                kept[key] = make()
            return kept[key]

    def _program(self, gradient: bool) -> Program | None:
        # Only of a built-in model is it known that no row's result depends on another row.
        if type(self.model) not in BUILT_IN:
            return None
        coordinates, fixed, constants, params = self._symbols()
        cell, inputs = pt.lvector("cell"), symbols(self.rows.inputs, rows=True)
        numbers = [each for each in (*fixed.values(), *constants.values()) if each.type.shape[:1] == (1,)]
        variants = self.log_probs(params, cell, {**constants, **inputs})
        try:
            return Program(Graph(coordinates, cell, numbers, list(inputs.values()), variants), self.model, gradient)
        except Untraceable:
            return None

    def native(self, rows: Rows, alternative: int = 0, gradient: bool = True) -> Likelihood | None:
        """Return the likelihood as generated machine code, or None for a model that PyTensor has to compile."""
        program = self._once("gradient" if gradient else "values", lambda: self._program(gradient))
        if program is None or not len(rows.cell):
            return None
        numbers = [each for each in (*self.fixed.values(), *self.constants.values()) if each.shape[:1] == (1,)]
        return Likelihood(program, rows.cell, self._counts(rows, alternative), rows.inputs, numbers, self.constants)

    def _counts(self, rows: Rows, alternative: int) -> np.ndarray:
        counts = np.zeros((self.n_variants, *rows.counts.shape))
        counts[alternative] = rows.counts
        return counts

    def likelihood(self, rows: Rows, alternative: int = 0) -> Callable[..., tuple[np.ndarray, ...]]:
        """Return a function from (cells, coordinates) to the log-likelihood of the rows under one alternative.

        It also returns the gradient, then the log probabilities under each alternative. An optional second
        argument weighs those log probabilities in place of the counts.
        """
        if native := self.native(rows, alternative):
            return native
        make: Callable[..., Any] = compiled if self.blocks else interpreted
        function = self._once("graph", lambda: make(*self._likelihood_graph()), _COMPILED)
        counts = self._counts(rows, alternative)
        data = (rows.cell, *rows.inputs.values(), *self.fixed.values(), *self.constants.values())
        return lambda coordinates, weights=counts: function(np.ascontiguousarray(coordinates), weights, *data)

    def log_probs_at(self, rows: Rows) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from (points, cells, coordinates) to (points, alternatives, rows, categories)."""
        if native := self.native(rows, gradient=False):
            return native.log_probs

        def tiled(points: np.ndarray) -> np.ndarray:
            # Each point gets its own copy of the cells, so that one call serves them all.
            (count, n_cells), n_rows = points.shape[:2], len(rows.cell)
            copies = rows.take(np.tile(np.arange(n_rows), count), (rows.cell + n_cells * np.c_[:count]).ravel())
            variants = self.likelihood(copies)(points.reshape(count * n_cells, self.n_coordinates))[2:]
            return np.stack([each.reshape(count, n_rows, -1) for each in variants], axis=1)

        def evaluate(points: np.ndarray) -> np.ndarray:
            step = max(_ROWS_PER_CALL // len(rows.cell), 1)
            return np.concatenate([tiled(points[first : first + step]) for first in range(0, len(points), step)])

        return evaluate

    @cached_property
    def _reporter(self) -> tuple[list[Quantity], Callable[..., list[np.ndarray]]]:
        def make() -> tuple[list[Quantity], Callable[..., list[np.ndarray]]]:
            coordinates, fixed, constants, params = self._symbols()
            own = symbols(self._by_subject, rows=True)
            quantities = self.quantities(params, constants | own)
            inputs = [coordinates, *fixed.values(), *constants.values(), *own.values()]
            return quantities, interpreted(inputs, [quantity.value for quantity in quantities])

        # A built-in model's report depends on the trials only through their names.
        names = f"report {self.trials.dims} {self.trials.labels}"
        return self._once(names, make) if type(self.model) in BUILT_IN else make()

    def report(self, coordinates: np.ndarray, subject: np.ndarray | None, leading: Sequence[int]) -> list[Quantity]:
        """Evaluate the quantities at (..., cells, coordinates), for the cells' subjects or else the typical one.

        The axes of the results are `leading`, then any of the quantity's own.
        """
        quantities, function = self._reporter
        count = int(np.prod(leading))
        own = self.subject_inputs(None if subject is None else np.resize(subject, count), count)
        flat = coordinates.reshape(count, self.n_coordinates)
        parts = [
            function(flat[at], *self.fixed.values(), *self.constants.values(), *(each[at] for each in own.values()))
            for at in (slice(first, first + _ROWS_PER_CALL) for first in range(0, max(count, 1), _ROWS_PER_CALL))
        ]
        values = map(np.concatenate, zip(*parts, strict=True))
        return [
            Quantity(q.name, value.reshape(*leading, *value.shape[1:]), q.axis, q.period, q.used)
            for q, value in zip(quantities, values, strict=True)
        ]

    @cached_property
    def group_grid(self) -> pd.DataFrame:
        """The combinations of the formulas' variables at which the group's values are reported."""
        return _design.grid(self.covariates, (block.design for block in self.blocks))

    @cached_property
    def occasions(self) -> pd.DataFrame:
        """The same for the within-subject variables alone."""
        within = _design.within_subjects(self.trials, self.covariates)
        return _design.grid(self.covariates[within], (block.design for block in self.blocks))

    @cached_property
    def subject_grid(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Every subject on every occasion, with their own between-subject values; and each row's subject."""
        n_subjects, n_occasions = len(self.trials.subjects), len(self.occasions)
        subject = np.repeat(np.arange(n_subjects), n_occasions)
        table = self.cells.iloc[np.searchsorted(self.cell_subject, subject)].reset_index(drop=True)
        for name, column in self.occasions.items():
            table[name] = column.iloc[np.tile(np.arange(n_occasions), n_subjects)].reset_index(drop=True)
        return table, subject

    def estimable(self, cells: pd.DataFrame, subject: np.ndarray) -> np.ndarray:
        """Say whether each subject's own trials determine their parameters in these cells."""
        known = np.ones(len(cells), dtype=bool)
        for terms in (block.design.within for block in self.blocks if not block.shared and block.design.within.names):
            met, asked = (np.column_stack([np.ones(len(t)), terms(t) / terms.widths]) for t in (self.cells, cells))
            for s in np.unique(subject):
                own, rows = met[self.cell_subject == s], asked[subject == s]
                known[subject == s] &= np.isclose(rows @ np.linalg.pinv(own, 1e-10) @ own, rows, atol=1e-6).all(axis=1)
        return known


def static_shape(array: np.ndarray, rows: bool = False) -> tuple[int | None, ...]:
    """The shape that a graph may rely on: all but the first axis, which varies between data sets."""
    return array.shape if not rows and array.shape[:1] in ((), (1,)) else (None, *array.shape[1:])


def symbols(arrays: Mapping[str, np.ndarray], rows: bool = False) -> dict[str, Tensor]:
    """Return a symbolic input for each array."""
    return {name: pt.tensor(dtype=a.dtype.name, shape=static_shape(a, rows)) for name, a in arrays.items()}


def weighted(counts: Tensor, log_probs: Tensor) -> Tensor:
    """counts x log_probs, where a response that is impossible and was never made adds nothing."""
    return pt.where(counts > 0, counts * log_probs, 0.0)


def wrap(angle: Any, period: float) -> Any:
    """Bring an angle into (-period / 2, period / 2]."""
    return period / 2 - (period / 2 - angle) % period


def distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of each distinct row, in sorted order, and each row's position among them."""
    table = np.column_stack([column.reshape(len(column), -1) for column in columns])
    _, first, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return first, inverse
