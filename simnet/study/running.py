"""Running one task in this process."""

import gc
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from simnet.engine.outcome import Outcome
from simnet.engine.run import simulate
from simnet.engine.setup import Experiment
from simnet.schema.errors import SimnetError

#: For each experiment and stop, the outcome or what went wrong.
Finished = list[list[Outcome | str]]

#: BLAS's threads, the collector and a plug-in's classes belong to the whole process.
ONE_AT_A_TIME = threading.RLock()


def run_experiments(
    experiments: Sequence[Experiment],
    replicates: range,
    progress: Callable[[float], None] | None = None,
) -> Finished:
    # One thread each: workers already fill the cores, and sums then round the same way.
    with ONE_AT_A_TIME, threadpool_limits(1):
        # Processes and their environment refer to each other and hold large arrays, so collect
        # them at once. Freezing all that is older makes that cheap.
        gc.freeze()
        try:
            return _outcomes(experiments, replicates, progress)
        finally:
            gc.collect()
            gc.unfreeze()


def _outcomes(
    experiments: Sequence[Experiment],
    replicates: range,
    progress: Callable[[float], None] | None = None,
) -> Finished:
    """After a failure, runs each cell by itself, so that only those at fault are lost."""
    try:
        return [list(outcomes) for outcomes in simulate(experiments, replicates, progress)]
    except Exception as error:
        problem = _describe(error)
    if len(experiments) > 1:
        return [_outcomes([experiment], replicates)[0] for experiment in experiments]
    (experiment,) = experiments
    if len(experiment.stops) == 1:
        return [[problem]]
    protocol = experiment.protocol.model_copy(update={"stop": experiment.stops[-2]})
    shorter = replace(experiment, protocol=protocol, stops=experiment.stops[:-1])
    return [[*_outcomes([shorter], replicates)[0], problem]]


def _describe(error: BaseException) -> str:
    if isinstance(error, SimnetError):
        return str(error)
    while error.__cause__:  # simpy raises a copy of what a process raised.
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    in_protocol = [frame for frame in frames if frame.name == "run"] or frames
    where = f"{Path(in_protocol[-1].filename).name}, line {in_protocol[-1].lineno}"
    return f"{type(error).__name__}: {error} ({where})"
