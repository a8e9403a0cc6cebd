"""Reading trials from delimited text files."""

import csv
import glob
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayescat.data._columns import BLANKS
from bayescat.data.trials import Trials
from bayescat.errors import DataError, _listing

type Source = str | os.PathLike[str]
type Rows = dict[int, list[str]]  # cells by line number

# Commas come after semicolons and tabs, because files with those often have decimal commas.
_SEPARATORS = (";", "\t", ",", " ")


def read_trials(
    source: Source | Sequence[Source],
    dims: Sequence[str],
    subject: str | None = "subject",
    category: str | None = "category",
    response: str = "response",
    *,
    columns: Sequence[str] | None = None,
    labels: Sequence[Any] | None = None,
    drop_invalid: bool = False,
) -> Trials:
    """Read one row per trial from UTF-8 text, separated by commas, semicolons, tabs or spaces.

    The header is the first line that names the stimulus and response columns, in any letter case.
    Titles above it and empty rows are skipped. Errors give line numbers.

    Parameters
    ----------
    source : path, pattern or sequence of paths
        A file, or several. If several files have no subject column, each file's name is its subject.
    columns : sequence of str, optional
        Names for the columns of a file that has no header.
    dims, subject, category, response, labels, drop_invalid
        As for `Trials`.

    Examples
    --------
    >>> import bayescat as bc
    >>> bc.example_trials().frame.to_csv("trials.csv", index=False)
    >>> len(bc.read_trials("trials.csv", dims=["x", "y"]))
    1200
    """
    dims = [dims] if isinstance(dims, str) else list(dims)
    paths, several = _paths(source)
    roles = [name for name in (subject, category, response) if name is not None]
    frames = []
    for path in paths:
        frame = _read_table(path, [*dims, response], [*dims, *roles], columns, text=roles)
        if several:
            frame.index = [f"{line} of {path.name}" for line in frame.index]
            if subject is not None and subject not in frame:
                if sum(other.stem == path.stem for other in paths) > 1:
                    raise DataError(f"Several files are called {path.stem!r}, so their names cannot be subject ids.")
                frame.insert(0, subject, path.stem)
        frames.append(frame)
    for name in roles:
        lacking = [path.name for path, frame in zip(paths, frames, strict=True) if name not in frame]
        if 0 < len(lacking) < len(paths):
            raise DataError(f"Column {name!r} is in some files but not in {_listing(lacking)}. Add or rename it.")
    table = pd.concat(frames).rename_axis("line")
    for name in roles:
        if name in table:
            table[name] = _integers_if_exact(table[name])
    return Trials(table, dims, subject, category, response, labels=labels, drop_invalid=drop_invalid)


def _paths(source: Source | Sequence[Source]) -> tuple[list[Path], bool]:
    """Return the files, and whether the source is of a kind that can name several."""
    if isinstance(source, pd.DataFrame):
        raise DataError("read_trials reads files. For a DataFrame, use Trials.")
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            raise DataError(f"{path} is a folder. Name the files in it with a pattern, such as {path / '*.csv'}.")
        if path.exists():
            return [path], False
        paths = [Path(match) for match in sorted(glob.glob(str(path)))]
    else:
        paths = [path for item in source for path in _paths(item)[0]]
    if not paths:
        raise DataError(f"No file matches {source}.")
    resolved = [path.resolve() for path in paths]
    if len(set(resolved)) < len(paths):
        twice = {path for path in resolved if resolved.count(path) > 1}
        raise DataError(f"{_listing(sorted(twice))} is listed twice, which would count its trials twice.")
    return paths, True


def _read_table(
    path: Path, needed: list[str], wanted: list[str], columns: Sequence[str] | None, text: list[str]
) -> pd.DataFrame:
    try:
        content = path.read_text(encoding="utf-8-sig")
        splits = {separator: _split(content, separator) for separator in _SEPARATORS}
    except (UnicodeDecodeError, csv.Error) as error:
        raise DataError(f"{path} is not a table in UTF-8 text. Save it as 'CSV UTF-8'.") from error
    if not splits[","]:
        raise DataError(f"{path} is empty.")
    if columns is None:
        separator, header, rows = _below_header(path, splits, needed)
    else:
        header = list(columns)
        separator = next((s for s, rows in splits.items() if any(len(r) == len(header) for r in rows.values())), ",")
        rows = splits[separator]
    if not rows:
        raise DataError(f"{path} has a header but no trials.")
    ragged = [line for line, cells in rows.items() if len(cells) < len(header) or any(cells[len(header) :])]
    if ragged:
        raise DataError(
            f"{path} should have {len(header)} cells in a row, but line {_listing(ragged)} "
            f"{'has' if len(ragged) == 1 else 'have'} another number, such as {len(rows[ragged[0]])}. "
            "Look for a missing cell, an unquoted separator or a decimal comma."
        )
    spelling = {name.casefold(): name for name in wanted if name not in header}
    names = [spelling.get(name.casefold(), name) or f"unnamed_{i + 1}" for i, name in enumerate(header)]
    twice = sorted({name for name in names if names.count(name) > 1})
    if twice:
        raise DataError(f"{path} has more than one column called {_listing(map(repr, twice))}. Rename one.")
    frame = pd.DataFrame([cells[: len(names)] for cells in rows.values()], index=list(rows), columns=names)
    for name, written in zip(names, header, strict=True):
        if not written and (frame[name] == "").all():
            del frame[name]
        elif name not in text:
            frame[name] = _numbers_if_all(frame[name], decimal_comma=separator != ",")
        elif separator != ",":
            frame[name] = frame[name].str.replace(r"^(\d+),(0+)$", r"\1.\2", regex=True)
    return frame


def _split(content: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return {line: cells for line, cells in rows if any(cells)}


def _below_header(path: Path, splits: dict[str, Rows], needed: list[str]) -> tuple[str, list[str], Rows]:
    names = {name.casefold() for name in needed}
    for separator, rows in splits.items():
        for line, cells in rows.items():
            if names <= {cell.casefold() for cell in cells}:
                return separator, cells, {later: rows[later] for later in rows if later > line}
    candidates = [cells for rows in splits.values() for cells in list(rows.values())[:20]]
    closest = max(candidates, key=lambda cells: (len(names & {cell.casefold() for cell in cells}), len(cells)))
    absent = [name for name in needed if name.casefold() not in {cell.casefold() for cell in closest}]
    raise DataError(
        f"{path} has no column {_listing(map(repr, absent))}. The line most like a header has "
        f"{_listing(map(repr, closest), 30)}. Name your columns with dims= and response= (--dims, --response), "
        "or, if the file has no header, with columns= (--columns)."
    )


def _numbers_if_all(column: pd.Series, decimal_comma: bool) -> pd.Series:
    """Convert a column whose cells are all numbers or blank. Any other stays as it was written."""
    cells = column.mask(column.isin(BLANKS))
    # Beside decimal points a comma could mark thousands, so a column with both is not converted.
    if decimal_comma and not column.str.contains(".", regex=False).any():
        cells = cells.str.replace(",", ".")
    converted = pd.to_numeric(cells, errors="coerce")
    if (converted.isna() & cells.notna()).any():
        return column
    # pandas' own parser can be off in the last digit.
    return cells.astype(float) if converted.dtype.kind == "f" else converted


def _integers_if_exact(column: pd.Series) -> pd.Series:
    """Convert ids and labels to integers only if no spelling, such as 007, is lost."""
    return column.astype("int64") if column.str.fullmatch(r"0|-?[1-9]\d{0,17}").all() else column
