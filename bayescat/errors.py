"""The errors and warnings that bayescat raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from operator import eq
from typing import Any


class BayescatError(ValueError):
    """Something that the user gave cannot be used. The message says what, and how to mend it."""


class DataError(BayescatError):
    """A table of trials is malformed."""


class ModelError(BayescatError):
    """A model or its options are unknown, contradictory or do not apply to the data."""


class NotApplicableError(ModelError):
    """A model is not defined for these trials."""


class FileFormatError(BayescatError):
    """A file is not a result that this version of bayescat can open."""


class ConvergenceWarning(UserWarning):
    """A fit did not converge, so its numbers should not be reported."""


class DroppedRowsWarning(UserWarning):
    """Rows with an invalid response were left out on request."""


def _listing(items: Iterable[object], limit: int = 8) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def _choices(name: object, known: Iterable[object]) -> str:
    """Say what could stand in place of an unknown name."""
    texts = {str(item).casefold(): item for item in known}
    wanted = str(name).strip().casefold()
    close = get_close_matches(wanted, texts, n=6)
    best = max(close, key=lambda text: sum(map(eq, text, wanted)), default=None)
    hint = "" if best is None else f"Did you mean {texts[best]!r}? "
    return f"{hint}Choose from: {_listing(map(repr, texts.values()), 30) or 'none'}."


def whole_number(name: str, value: Any, least: int) -> int:
    """Check a count that the user gave."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise BayescatError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
