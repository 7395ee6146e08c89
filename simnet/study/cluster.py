"""Running tasks on a Dask cluster."""

import logging
import pickle
import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from simnet.schema.errors import InputError, SimnetError
from simnet.study.running import Finished
from simnet.study.shipping import Parcel
from simnet.study.tasks import Task

try:
    import distributed
except ImportError:
    raise InputError("needs Dask. Run: pip install distributed", place="--cluster") from None

_LOOK_EVERY_SECONDS = 2
#: Reaches stderr from Python too, where notes are silent and a wait would look like a hang.
_warn = logging.getLogger("simnet").warning


def on_cluster(tasks: Sequence[Task], address: str) -> Iterator[tuple[int, Finished]]:
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler at {address}: {error}", place="--cluster") from None
    with client:
        if max(client.nthreads().values(), default=1) > 1:
            _warn(
                "A worker runs one task at a time, whatever its threads. To use every core, "
                "start workers with --nworkers=-1 --nthreads 1."
            )
        done: SimpleQueue[Any] = SimpleQueue()
        numbers = {}
        for number, task in enumerate(tasks):
            future = client.submit(pickle.loads, pickle.dumps(_RunsWhenLoaded(task)), pure=False)
            future.add_done_callback(done.put)
            numbers[future] = number
        while numbers:
            try:
                future = _next_done(done, client)
                finished = future.result()
            except SimnetError:
                raise
            except Exception as error:
                raise SimnetError(
                    f"The cluster lost a task ({type(error).__name__}: {error}). Finished work is "
                    "kept: see that the scheduler and the workers are up and have this simnet, "
                    "and run again."
                ) from error
            yield numbers.pop(future), finished
            future.release()


@dataclass
class _RunsWhenLoaded:
    """Sent as a function of ours, a task would kill a worker that lacks it, and say nothing."""

    task: Task

    def __reduce__(self) -> tuple[Any, ...]:
        return _run, (Parcel.of(self.task),)


def _run(parcel: Parcel) -> Finished:
    return parcel.run(f"The worker {distributed.get_worker().name} on {platform.node()}")


def _next_done(done: SimpleQueue[Any], client: Any) -> Any:
    """Waits without limit, since a batch system may start the workers hours later."""
    was_empty = False
    while True:
        try:
            return done.get(timeout=_LOOK_EVERY_SECONDS)
        except Empty:
            is_empty = not client.nthreads()
        if is_empty and not was_empty:
            _warn(f"The scheduler at {client.scheduler.address} has no workers. Waiting for one.")
        was_empty = is_empty
