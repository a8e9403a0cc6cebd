"""Hierarchical Bayesian models of how people categorize."""

import lazy_loader as _lazy_loader

# Names load on first use: PyMC takes seconds to import, and help and input errors should not wait for it.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
