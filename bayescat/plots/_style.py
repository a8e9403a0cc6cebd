"""Colours and text that the figures share."""

from typing import Any

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442")
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
DASHES = ("-", "--", "-.", ":")


def plain(text: Any) -> str:
    """Stop Matplotlib from reading a user's label as a formula."""
    return str(text).replace("$", r"\$")
