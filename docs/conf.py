"""Sphinx builds the manual from the repository's root, so that its links also work without a site: make docs."""

from bayescat import __version__

project, release, author = "bayescat", __version__, "The bayescat developers"
root_doc = "docs/index"
include_patterns = ["README.md", "docs/*.md", "notebooks/*.ipynb"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "bayescat", False
html_extra_path = ["index.html"]

default_role = "code"
highlight_language = "python"
myst_heading_anchors = 3
nb_execution_mode = "off"  # notebooks/run.py stores their outputs
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_use_ivar = True
