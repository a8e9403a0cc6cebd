"""Figures. Each function returns Matplotlib objects."""

from bayescat.plots import affine
from bayescat.plots.responses import bounds

__all__ = ["affine", "bounds"]
