"""Running tasks: here, on this machine's cores, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from simnet.schema.kernels import load_all
from simnet.study.running import Finished, run_experiments
from simnet.study.tasks import Task

#: Starting workers takes about half of this, so a shorter study stays in one process.
_WORTH_WORKERS_SECONDS = 1.5


def run_tasks(
    tasks: Sequence[Task],
    jobs: int | None,
    cluster: str | None,
    progress: Callable[[float], None],
    say: Callable[[str], None],
) -> Iterator[tuple[Task, Finished]]:
    """Each task with its result, as they finish. `progress` is told the share of work done."""
    total, done = sum(task.seconds for task in tasks), 0.0

    def here() -> Iterator[tuple[int, Finished]]:
        for number, task in enumerate(tasks):
            experiments = [group.experiment for group in task.groups]
            told = partial(part_done, task.seconds)
            yield number, run_experiments(experiments, task.replicates, told)

    def part_done(weight: float, share: float) -> None:
        progress((done + share * weight) / total)

    if not cluster and any(task.groups[0].experiment.compiled for task in tasks):
        load_all(say)
    if cluster:
        from simnet.study.cluster import on_cluster

        results = on_cluster(tasks, cluster)
    elif jobs == 1 or len(tasks) < 2 or (jobs is None and total < _WORTH_WORKERS_SECONDS):
        results = here()
    else:
        from simnet.study.cores import on_cores

        results = on_cores(tasks, jobs)
    for number, finished in results:
        done += tasks[number].seconds
        progress(done / total)
        yield tasks[number], finished
