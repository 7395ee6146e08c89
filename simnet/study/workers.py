"""Running tasks: here, on this machine's cores, or on a Dask cluster."""

import gc
import pickle
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from simnet.engine.outcome import Outcome
from simnet.engine.run import simulate
from simnet.engine.setup import Setup
from simnet.schema.errors import InputError, SimnetError
from simnet.study.identity import code_digest
from simnet.study.tasks import Task

#: For each setup and stop, the outcome or what went wrong.
Finished = list[list[Outcome | str]]
Call = tuple[int, list[Setup], range, str]

#: Starting workers takes about half of this, so a shorter study stays in one process.
_WORTH_WORKERS_SECONDS = 1.5


def run_setups(
    setups: Sequence[Setup],
    replicates: range,
    code: str,
    progress: Callable[[float], None] | None = None,
) -> Finished:
    """After a failure, runs each cell by itself, so that only those at fault are lost."""
    if code != code_digest():
        raise SimnetError("A worker has another version of simnet or NumPy. Install the same ones.")
    try:
        # One thread each: workers already fill the cores, and sums then round the same way.
        with threadpool_limits(1):
            return [list(outcomes) for outcomes in simulate(setups, replicates, progress)]
    except Exception as error:
        problem = _describe(error)
    if len(setups) > 1:
        return [run_setups([setup], replicates, code)[0] for setup in setups]
    (setup,) = setups
    if len(setup.stops) == 1:
        return [[problem]]
    protocol = setup.protocol.model_copy(update={"stop": setup.stops[-2]})
    shorter = replace(setup, protocol=protocol, stops=setup.stops[:-1])
    return [[*run_setups([shorter], replicates, code)[0], problem]]


def _describe(error: BaseException) -> str:
    if isinstance(error, SimnetError):
        return str(error)
    while error.__cause__:  # simpy raises a copy of what a process raised.
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    in_protocol = [frame for frame in frames if frame.name == "run"] or frames
    where = f"{Path(in_protocol[-1].filename).name}, line {in_protocol[-1].lineno}"
    return f"{type(error).__name__}: {error} ({where})"


def _numbered(
    number: int,
    setups: list[Setup],
    replicates: range,
    code: str,
    progress: Callable[[float], None] | None = None,
) -> tuple[int, Finished]:
    # Processes and their environment refer to each other and hold large arrays, so collect them
    # at once. Freezing all that is older makes that cheap.
    gc.freeze()
    try:
        return number, run_setups(setups, replicates, code, progress)
    finally:
        gc.collect()
        gc.unfreeze()


def run_tasks(
    tasks: Sequence[Task], jobs: int | None, cluster: str | None, progress: Callable[[float], None]
) -> Iterator[tuple[Task, Finished]]:
    """Each task with its result, as they finish. `progress` is told the share of work done."""
    calls = [
        (number, [job.setup for job in task.jobs], task.replicates, code_digest())
        for number, task in enumerate(tasks)
    ]
    total, done = sum(task.seconds for task in tasks), 0.0

    def here() -> Iterator[tuple[int, Finished]]:
        for number, setups, replicates, code in calls:
            yield _numbered(
                number, setups, replicates, code, partial(part_done, tasks[number].seconds)
            )

    def part_done(weight: float, share: float) -> None:
        progress((done + share * weight) / total)

    if cluster:
        results = _on_cluster(calls, cluster)
    elif jobs == 1 or len(tasks) < 2 or (jobs is None and total < _WORTH_WORKERS_SECONDS):
        results = here()
    else:
        results = _on_cores(calls, jobs)
    for number, finished in results:
        done += tasks[number].seconds
        progress(done / total)
        yield tasks[number], finished


def _on_cores(calls: list[Call], jobs: int | None) -> Iterator[tuple[int, Finished]]:
    from concurrent.futures.process import BrokenProcessPool

    import joblib

    workers = min(jobs or joblib.cpu_count(), len(calls))
    parallel = joblib.Parallel(
        workers, return_as="generator_unordered", batch_size=1, max_nbytes=None
    )
    # joblib takes a large task's memory for a leak, and harmlessly starts a new worker.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    try:
        yield from parallel(joblib.delayed(_numbered)(*call) for call in calls)
    except BrokenProcessPool:
        raise SimnetError(
            "A worker died, perhaps for lack of memory. Finished work is kept: "
            "run the same command again, with fewer --jobs if memory is short."
        ) from None


def _unpickled(call: bytes) -> tuple[int, Finished]:
    """As bytes, a call passes through the scheduler without its having to know plug-ins."""
    return _numbered(*pickle.loads(call))


def _on_cluster(calls: list[Call], address: str) -> Iterator[tuple[int, Finished]]:
    import cloudpickle

    try:
        import distributed
    except ImportError:
        raise InputError("needs Dask. Run: pip install distributed", place="--cluster") from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler at {address}: {error}", place="--cluster") from None
    with client:
        futures = distributed.as_completed(
            [client.submit(_unpickled, cloudpickle.dumps(call), pure=False) for call in calls],
            loop=client.loop,
        )
        for future in futures:
            try:
                yield future.result()
            except (distributed.KilledWorker, distributed.client.FutureCancelledError) as error:
                raise SimnetError(
                    f"The cluster lost a task ({error}). Finished work is kept: run again."
                ) from None
            future.release()
