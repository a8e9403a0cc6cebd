"""Figures. Each function returns Matplotlib objects."""

from bayescat.plots.responses import bounds

__all__ = ["bounds"]
