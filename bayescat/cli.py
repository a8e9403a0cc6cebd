"""The command line."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bayescat as bc

_MODELS = ["glc", "gqc", "gcm", "dem"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0, 1 if a model failed, 2 for bad input, or 130 after Ctrl-C."""
    arguments = _parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *where: print(f"warning: {message}", file=sys.stderr)
        try:
            return int(arguments.command(arguments))
        except (bc.BayescatError, OSError) as error:
            print(f"bayescat: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("bayescat: interrupted", file=sys.stderr)
            return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bayescat", description=bc.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"bayescat {bc.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    summary = "fit models to a table of trials, and print AIC beside WAIC and LOO"
    compare = commands.add_parser("compare", help=summary, description=summary, allow_abbrev=False)
    compare.set_defaults(command=_compare)
    compare.add_argument("files", nargs="+", metavar="FILE", help="CSV with one row per trial, or a pattern")
    data = compare.add_argument_group("data")
    data.add_argument("--dims", nargs="+", required=True, metavar="COLUMN", help="the stimulus coordinates")
    for role, without in (("subject", "all rows are one subject's"), ("category", "there are no correct answers")):
        choice = data.add_mutually_exclusive_group()
        choice.add_argument(f"--{role}", default=role, metavar="COLUMN", help="default: %(default)s")
        choice.add_argument(f"--no-{role}", dest=role, action="store_const", const=None, help=without)
    data.add_argument("--response", default="response", metavar="COLUMN", help="default: %(default)s")
    data.add_argument("--columns", nargs="+", metavar="NAME", help="column names for a file with no header")
    data.add_argument("--labels", nargs="+", metavar="LABEL", help="the valid labels; default: the categories")
    data.add_argument("--drop-invalid", action="store_true", help="leave out blank and stray responses")
    analysis = compare.add_argument_group("analysis")
    analysis.add_argument("--models", nargs="+", default=_MODELS, metavar="NAME", help=f"default: {' '.join(_MODELS)}")
    analysis.add_argument("--pooling", choices=["partial", "none", "complete"], default="partial")
    analysis.add_argument("--by", metavar="COLUMN", help="compare each block or session on its own")
    analysis.add_argument("--save", type=Path, metavar="FILE.nc", help="keep the comparison, for bayescat.load")
    _add_sampler(compare)

    summary = "compare the four models on a simulated group, and save a figure"
    demo = commands.add_parser("demo", help=summary, description=summary, allow_abbrev=False)
    demo.set_defaults(command=_demo)
    demo.add_argument("--figure", type=Path, default="bayescat-demo.png", metavar="FILE", help="default: %(default)s")
    _add_sampler(demo)
    return parser


def _add_sampler(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sampler")
    group.add_argument("--seed", type=int, default=1, metavar="N", help="default: %(default)s")
    group.add_argument("--draws", type=int, metavar="N", help="draws per chain")
    group.add_argument("--tune", type=int, metavar="N", help="tuning steps per chain")
    group.add_argument("--chains", type=int, metavar="N", help="the number of chains")
    group.add_argument("--target-accept", type=float, metavar="P", help="default: raised if a run diverges")
    group.add_argument("--cores", type=int, metavar="N", help="default: all")
    group.add_argument("--quiet", action="store_true", help="show no progress")


def _sampler(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("seed", "draws", "tune", "chains", "target_accept", "cores")}
    return {name: value for name, value in given.items() if value is not None} | {"progress": not arguments.quiet}


def _check_target(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse an output path now, not after the fits. The suffix keeps a slip from overwriting the data."""
    if path.suffix.lower() not in suffixes:
        raise bc.BayescatError(f"{path} must end in {' or '.join(suffixes)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise bc.BayescatError(f"Cannot write {path}: it must be a file in a folder that exists.")


def _compare(arguments: argparse.Namespace) -> bool:
    if arguments.save:
        _check_target(arguments.save, [".nc"])
    trials = bc.read_trials(
        arguments.files[0] if len(arguments.files) == 1 else arguments.files,
        arguments.dims,
        arguments.subject,
        arguments.category,
        arguments.response,
        columns=arguments.columns,
        labels=arguments.labels,
        drop_invalid=arguments.drop_invalid,
    )
    print(trials, end="\n\n", flush=True)
    result = bc.compare(trials, arguments.models, arguments.pooling, by=arguments.by, **_sampler(arguments))
    print(result)
    if arguments.save:
        result.save(arguments.save)
        print(f"\nSaved {arguments.save}")
    return bool(result.errors)


def _demo(arguments: argparse.Namespace) -> bool:
    _check_target(arguments.figure, [".png", ".pdf", ".svg"])
    trials = bc.example_trials()
    print("These data are SIMULATED: each subject responds by a noisy quadratic bound, so the GQC should win.")
    print(trials, end="\n\n", flush=True)
    result = bc.compare(trials, _MODELS, **_sampler(arguments))
    print(result)
    figure = bc.plots.bounds(result)
    figure.suptitle("Simulated responses, with each model's fitted bound")
    figure.savefig(arguments.figure, dpi=130)
    print(f"\nSaved {arguments.figure}")
    return bool(result.errors)
