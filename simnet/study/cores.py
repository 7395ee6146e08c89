"""Running tasks on this machine's cores."""

import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from multiprocessing.connection import Connection, Pipe, wait

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError

from simnet.schema.errors import SimnetError
from simnet.study.running import Finished
from simnet.study.shipping import Parcel
from simnet.study.tasks import Task


def on_cores(tasks: Sequence[Task], jobs: int | None) -> Iterator[tuple[int, Finished]]:
    parallel = joblib.Parallel(
        min(jobs or joblib.cpu_count(), len(tasks)),
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
        initializer=_end_with_parent,
        initargs=_lifeline()[:1],
    )
    # joblib takes a large task's memory for a leak, and harmlessly starts a new worker.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    try:
        yield from parallel(
            joblib.delayed(_run)(number, Parcel.of(task)) for number, task in enumerate(tasks)
        )
    except BrokenProcessPool as error:
        raise SimnetError(_death(error)) from None


def _run(number: int, parcel: Parcel) -> tuple[int, Finished]:
    return number, parcel.run("A worker")


@cache
def _lifeline() -> tuple[Connection, Connection]:
    """A pipe that nobody writes to. The system closes it however this process ends."""
    return Pipe(duplex=False)


def _end_with_parent(lifeline: Connection) -> None:
    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _death(error: BrokenProcessPool) -> str:
    """SIGKILL is how the system frees memory. joblib gives any exit codes only in its message."""
    codes = set(re.findall(r"\w+\(-?\d+\)", str(error)))
    if isinstance(error, TerminatedWorkerError) and codes <= {"SIGKILL(-9)"}:
        return (
            "A worker was killed, perhaps for lack of memory. Finished work is kept: "
            "run the same command again, with fewer --jobs if memory is short."
        )
    return (
        f"A worker crashed ({', '.join(sorted(codes)) or error}). Finished work is kept: "
        "run the same command again with --jobs 1, which needs no workers."
    )
