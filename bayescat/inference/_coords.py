"""The named dimensions of a model and its posterior."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bayescat.data.trials import Trials
from bayescat.inference._design import describe
from bayescat.inference._problem import Problem
from bayescat.models.parameter import Axis, _elements

if TYPE_CHECKING:
    from bayescat.inference._pooling import Variable


def storable(labels: Sequence[Any]) -> list[Any]:
    """Keep labels of one type as they are. netCDF cannot mix types, so mixed ones become text."""
    same = len({type(label) for label in labels}) == 1 and not isinstance(labels[0], bool)
    return list(labels) if same else [str(label) for label in labels]


def axis_dim(name: str, axis: Axis, trials: Trials) -> tuple[str, list[Any]]:
    """Return the dimension of a vector called `name`, and its labels."""
    return axis if isinstance(axis, str) else f"{name}_term", storable(_elements(axis, trials))


def model_coords(problem: Problem, variables: Iterable["Variable"]) -> dict[str, Any]:
    """Return the labels of every dimension but those of reported quantities."""
    trials = problem.trials
    coords: dict[str, Any] = {
        "subject": storable(trials.subjects),
        "dim": list(trials.dims),
        "category": storable(trials.labels),
        "row": range(len(trials.counts)),
    }
    for name, table in (("cell", problem.group_grid), ("occasion", problem.occasions)):
        if describe(table):
            coords[name] = describe(table)
    if problem.alternatives:
        coords["option"] = list(problem.alternatives)
    for variable in variables:
        coords |= variable.coords
    return coords
