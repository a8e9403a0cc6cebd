"""Running independent jobs here, on the local cores or on a Dask cluster, with the same results everywhere."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from bayescat.errors import BayescatError
from bayescat.inference._compile import usable_cores

_WORTH_PROCESSES = 30.0  # seconds of work, below which loading the libraries again would cost more than it saves


def check_workers(cores: int | None, client: Any) -> int:
    """Check the user's choice of where to run, and return the number of local cores."""
    if client is not None and not all(hasattr(client, name) for name in ("submit", "cancel", "scheduler_info")):
        raise BayescatError(f"client must be a distributed.Client, not {type(client).__name__}.")
    return usable_cores(cores)


def run_jobs[K, R](
    jobs: Mapping[K, Callable[[], R]], cores: int, client: Any, progress: bool, title: str
) -> Iterator[tuple[K, R]]:
    """Yield each job's key and result as it finishes. A job must carry its own seed."""
    results = _locally(jobs, cores) if client is None else _on_cluster(jobs, client)
    yield from tqdm(results, title, len(jobs), disable=not progress or not jobs)


def _alone[K, R](key: K, job: Callable[[], R]) -> tuple[K, R]:
    with threadpool_limits(1):
        return key, job()


def _locally[K, R](jobs: Mapping[K, Callable[[], R]], cores: int) -> Iterator[tuple[K, R]]:
    """Start here, which also leaves compiled code on disk, and spread out once the rest is known to be long."""
    waiting, seconds = list(jobs.items())[::-1], []
    while waiting:
        start = time.perf_counter()
        result = _alone(*waiting.pop())
        seconds.append(time.perf_counter() - start)
        yield result
        typical = sorted(seconds)[(len(seconds) - 1) // 2]  # the first may have had to compile
        if cores > 1 and len(seconds) > 1 and len(waiting) > 1 and typical * len(waiting) > _WORTH_PROCESSES:
            pool = Parallel(min(cores, len(waiting)), backend="loky", return_as="generator_unordered", max_nbytes=None)
            yield from pool(delayed(_alone)(*each) for each in reversed(waiting))
            return


def _on_cluster[K, R](jobs: Mapping[K, Callable[[], R]], client: Any) -> Iterator[tuple[K, R]]:
    from distributed import as_completed

    futures = [client.submit(_alone, key, job, pure=False) for key, job in jobs.items()]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()  # or a lost worker's finished jobs would be run again
    finally:
        client.cancel(futures)
