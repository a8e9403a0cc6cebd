"""Responses in the stimulus space, with fitted bounds."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayescat.comparison.result import Comparison
from bayescat.data.trials import Trials
from bayescat.errors import BayescatError, _choices
from bayescat.inference.posterior import Fit
from bayescat.plots._style import COLOURS, DASHES, MARKERS, plain

_LINES = ("black", "#D55E00", "#009E73", "#CC79A7", "#666666")
_GRID = 50


def bounds(result: Fit | Comparison, subjects: Sequence[Any] | None = None, axes: Any = None) -> Figure:
    """Draw each subject's responses to two-dimensional stimuli, with each model's bound.

    A model's bound is where its most probable response changes, by the posterior mean, for a new stimulus after
    the subject's last trial. A repeated stimulus shows its commonest response, smaller the more they were split.

    Parameters
    ----------
    result : Fit or Comparison
    subjects : sequence, optional
        Subject ids. By default, all.
    axes : sequence of matplotlib.axes.Axes, optional
        One for each subject.

    Examples
    --------
    >>> import bayescat as bc
    >>> fit = bc.fit(bc.example_trials(), "glc", seed=1, progress=False)
    >>> len(bc.plots.bounds(fit, subjects=["sim1", "sim2"]).axes)
    2
    """
    if not isinstance(result, Fit | Comparison) or getattr(result, "by", None) is not None:
        raise BayescatError("bounds needs a Fit, or a Comparison that is not split. Take a fit from its .fits.")
    if isinstance(result, Fit):
        fits = {result.model.name: result}
    else:
        fits = {name: result.fits[name] for name in result.table.index if name in result.fits}
    trials = result.trials
    if len(trials.dims) != 2:
        raise BayescatError(f"bounds draws two dimensions, and these stimuli have {len(trials.dims)}.")
    subjects = trials.subjects if subjects is None else [subjects] if np.isscalar(subjects) else subjects
    for subject in subjects:
        if subject not in trials.subjects:
            raise BayescatError(f"There is no subject {subject!r}. {_choices(subject, trials.subjects)}")
    panels = _panels(len(subjects)) if axes is None else list(np.ravel(axes))
    if len(panels) < len(subjects):
        raise BayescatError(f"There are {len(subjects)} subjects but only {len(panels)} axes.")

    margin = 0.04 * np.ptp(trials.stimuli, axis=0)
    edges = np.linspace(trials.stimuli.min(axis=0) - margin, trials.stimuli.max(axis=0) + margin, _GRID)
    x, y = np.meshgrid(*edges.T)
    styles = {name: (_LINES[i % len(_LINES)], DASHES[i % len(DASHES)]) for i, name in enumerate(fits)}
    for ax, subject in zip(panels, subjects, strict=False):
        s = trials.subjects.index(subject)
        _draw_responses(ax, trials, s)
        for name, fit in fits.items():
            probs = fit._posterior.mean_probabilities(s, np.column_stack([x.ravel(), y.ravel()]))
            for k in range(probs.shape[1] - 1):
                lead = (probs[:, k] - np.delete(probs, k, axis=1).max(axis=1)).reshape(x.shape)
                if lead.min() < 0 < lead.max():
                    ax.contour(x, y, lead, [0], colors=styles[name][0], linestyles=styles[name][1], linewidths=1.4)
        ax.set(title=plain(subject), xlim=edges[[0, -1], 0], ylim=edges[[0, -1], 1])
        ax.set(xlabel=plain(trials.dims[0]), ylabel=plain(trials.dims[1]))

    handles = [Line2D([], [], ls="", **_marker(k)) for k in range(len(trials.labels))]
    handles += [Line2D([], [], color=colour, ls=dashes) for colour, dashes in styles.values()]
    labels = [f"response {plain(label)}" for label in trials.labels]
    labels += [plain(name) + ("" if fit.converged else " (NOT CONVERGED)") for name, fit in fits.items()]
    figure = panels[0].get_figure(root=True)
    if axes is None:
        figure.legend(handles, labels, loc="outside lower center", ncols=min(2 * len(panels), 6), frameon=False)
    else:
        panels[0].legend(handles, labels, fontsize="small")
    return figure


def _panels(count: int) -> list[Any]:
    columns = min(count, max(4, int(np.ceil(np.sqrt(count)))))
    rows = -(-count // columns)
    figure = plt.figure(figsize=(2.7 * columns + 0.6, 2.7 * rows + 0.8), layout="constrained")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _marker(k: int) -> dict[str, Any]:
    return {"color": COLOURS[k % len(COLOURS)], "marker": MARKERS[k % len(MARKERS)]}


def _draw_responses(ax: Axes, trials: Trials, subject: int) -> None:
    own = (trials.subject_index == subject) & (trials.counts.sum(axis=1) > 0)
    points, which = np.unique(trials.stimuli[own], axis=0, return_inverse=True)
    counts = np.zeros((len(points), len(trials.labels)))
    np.add.at(counts, which, trials.counts[own])
    sizes = np.clip(2500 / len(points), 10, 70) * (counts.max(axis=1) / counts.sum(axis=1)) ** 2
    for k in range(len(trials.labels)):
        won = counts[:, k] == counts.max(axis=1)
        ax.scatter(points[won, 0], points[won, 1], s=sizes[won], alpha=0.75, linewidths=0, **_marker(k))
