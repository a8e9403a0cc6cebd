"""Running nutpie's NUTS: warm-up windows that learn the geometry, then the draws."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc

from bayescat.inference._density import Density
from bayescat.inference._geometry import Geometry
from bayescat.inference._optimise import Space, Subject, optimise, search
from bayescat.inference._pooling import Role, Variable

_TARGETS = (0.9, 0.97, 0.995)


@dataclass(frozen=True)
class Draws:
    """Positions by chain and draw, in the density's terms, with the sampler's statistics."""

    common: np.ndarray
    own: np.ndarray
    stats: xr.Dataset
    target_accept: float
    abandoned: list[float] = field(default_factory=list)  # the targets of earlier runs, which diverged


class _Diverged(Exception):
    """A run that may be abandoned has diverged after tuning."""


def sample(
    density: Density,
    *,
    draws: int,
    tune: int,
    chains: int,
    cores: int,
    seed: int,
    target_accept: float | None,
    progress: bool,
) -> Draws:
    """Sample the posterior. The geometry is fixed before the final run, so that run is ordinary NUTS."""
    if not density.problem.blocks:  # with no free parameter every draw is the same
        stats = xr.Dataset({"diverging": (("chain", "draw"), np.zeros((chains, draws), dtype=bool))})
        return Draws(np.zeros((chains, draws, 0)), np.zeros((chains, draws, density.n_subjects, 0)), stats, np.nan)
    seeds = np.random.SeedSequence(seed).generate_state(4).tolist()
    geometry = _first_geometry(density, seeds[0])

    start = _scattered(geometry.size)

    # The regressions need several draws for each of their coefficients.
    needed = 4 * max(density.n_own + density.n_means, density.n_common)
    for window, (least, depth) in enumerate([(60, 4), (200, 4)]):
        settings: dict[str, Any] = {
            "tune": 40,
            "draws": -(-max(least, needed) // chains),
            "maxdepth": depth,
            "chains": chains,
        }
        pilot = _run(
            density,
            geometry,
            start,
            **settings,
            cores=cores,
            seed=seeds[1 + window],
            target_accept=0.8,
            progress_bar=False,
        )
        geometry = geometry.refitted(density, np.concatenate(pilot.common), np.concatenate(pilot.own))
        start = _continuation(geometry, pilot)
    final: dict[str, Any] = {
        "tune": tune,
        "draws": draws,
        "chains": chains,
        "cores": cores,
        "seed": seeds[3],
        "progress_bar": progress,
    }
    *tries, last = _TARGETS if target_accept is None else [target_accept]
    for count, target in enumerate(tries):
        try:
            result = _run(density, geometry, start, **final, target_accept=target, strict=True)
            return replace(result, abandoned=tries[:count])
        except _Diverged:
            if progress:
                print(f"A divergence at target_accept={target}: starting again with smaller steps", file=sys.stderr)
    return replace(_run(density, geometry, start, **final, target_accept=last), abandoned=tries)


def _scattered(size: int) -> Callable[[int], np.ndarray]:
    return lambda chain_seed: np.random.default_rng(chain_seed).uniform(-0.5, 0.5, size)


def _continuation(geometry: Geometry, pilot: Draws) -> Callable[[int], np.ndarray]:
    """Start each chain at a warm-up draw, so that warm-up chains which disagree still show in R-hat."""

    def start(chain_seed: int) -> np.ndarray:
        at = tuple(np.random.default_rng(chain_seed).integers(pilot.common.shape[:2]))
        return geometry.inverse(pilot.common[at], pilot.own[at])

    return start


def _run(
    density: Density, geometry: Geometry, start: Callable[[int], np.ndarray], strict: bool = False, **settings: Any
) -> Draws:
    def log_density(vector: np.ndarray) -> tuple[float, np.ndarray]:
        return geometry.log_density(density, vector)

    def expand(vector: np.ndarray) -> dict[str, np.ndarray]:
        common, own = geometry.forward(vector)[:2]
        return {"position": np.concatenate([common, own.ravel()])}

    # Compile here, where Ctrl-C works and errors keep their type, not in the sampler's threads.
    log_density(start(0))
    model = from_pyfunc(
        geometry.size,
        lambda: log_density,
        lambda *seeds_and_chain: expand,
        [np.dtype("float64")],
        [(geometry.size,)],
        ["position"],
        make_initial_point_fn=start,
    )
    diverged = []

    def watch(chains: list[Any]) -> None:
        if strict and any(draw >= settings["tune"] for chain in chains for draw in chain.divergent_draws):
            diverged.append(True)

    # A blocking call would swallow Ctrl-C and return the draws so far as if they were all.
    sampler = nutpie.sample(model, blocking=False, save_warmup=False, progress_callback=watch, **settings)
    trace = None
    try:
        while trace is None and not diverged:
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=0.25)
        if trace is None or (strict and trace["sample_stats"]["diverging"].any()):
            raise _Diverged
    finally:
        if trace is None:
            sampler.cancel()
    position = trace["posterior"]["position"].to_numpy()
    own = position[..., density.n_common :].reshape(*position.shape[:2], density.n_subjects, density.n_own)
    stats = trace["sample_stats"].to_dataset()
    stats = stats[[name for name, values in stats.items() if values.dtype.kind in "biuf"]]
    return Draws(position[..., : density.n_common].copy(), own.copy(), stats, settings["target_accept"])


def _first_geometry(density: Density, seed: int) -> Geometry:
    """Start at the mode for all trials together or, without pooling, at each subject's own."""
    problem, unpooled = density.problem, density.hierarchy.pooling == "none"
    space = Space(problem, with_prior=True)
    if unpooled:
        points = np.array([best.point for best in optimise(space, 4, seed)[1]])
    else:
        everyone = Subject(space, None)
        objectives = [everyone.objective(a, np.ones(space.size)) for a in range(problem.n_variants)]
        points = search(objectives, space, space.starts(4, seed), np.full(space.size, np.nan)).point[None]

    def start_and_scale(variable: Variable) -> tuple[np.ndarray, np.ndarray]:
        block, size = variable.block, int(np.prod(variable.shape))
        width = np.broadcast_to(variable.default.get("sigma", 1.0), variable.shape).ravel()
        if variable.role.is_sd:
            return np.log(width / 2)[None], np.full(size, 0.5)
        if variable.role in (Role.MU, Role.SUBJECT):
            first = space.parts[problem.blocks.index(block)].start
            return block.location + block.scale * points[:, first : first + size], width / 8
        return np.zeros((1, size)), width / 8

    common, common_scale = np.zeros((2, density.n_common))
    own, own_scale = np.zeros((density.n_subjects, density.n_own)), np.ones(density.n_own)
    for variable in density.hierarchy.variables:
        value, scale = start_and_scale(variable)
        part = density.parts[variable.name]
        if variable.role.is_local:
            own[:, part], own_scale[part] = value, scale
        else:
            common[part], common_scale[part] = value[0], scale
    return Geometry.diagonal(density, common, own, (common_scale, own_scale))
