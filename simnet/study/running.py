"""Running one task in this process."""

import gc
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from simnet.agent.experiment import Experiment
from simnet.engine.outcome import Outcome
from simnet.engine.run import finish, start
from simnet.scenario.own_code import is_installed
from simnet.schema.errors import ProtocolError, SimnetError
from simnet.schema.kernels import compiling

_PACKAGE = Path(__file__).parent.parent
#: For each experiment and stop, the outcome or what went wrong.
Finished = list[list[Outcome | str]]

#: BLAS's threads, the collector and a plug-in's classes belong to the whole process.
ONE_AT_A_TIME = threading.RLock()


def run_experiments(
    experiments: Sequence[Experiment],
    replicates: range,
    progress: Callable[[float], None] | None = None,
) -> Finished:
    compiled = any(experiment.compiled for experiment in experiments)
    # One thread each: workers already fill the cores, and sums then round the same way.
    with ONE_AT_A_TIME, threadpool_limits(1), compiling(compiled):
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
        return [list(outcomes) for outcomes in finish(start(experiments, replicates), progress)]
    except Exception as error:
        problem = describe(error)
    if len(experiments) > 1:
        return [_outcomes([experiment], replicates)[0] for experiment in experiments]
    (experiment,) = experiments
    if len(experiment.stops) == 1:
        return [[problem]]
    protocol = experiment.protocol.model_copy(update={"stop": experiment.stops[-2]})
    shorter = replace(experiment, protocol=protocol, stops=experiment.stops[:-1])
    return [[*_outcomes([shorter], replicates)[0], problem]]


def describe(error: BaseException) -> str:
    """With the last line of the user's own that was running, or else simnet's last."""
    while error.__cause__ and type(error.__cause__) is type(error):  # simpy raises a copy.
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
    own = [frame for frame in outside if not is_installed(frame.filename)]
    own = own or [frame for frame in frames if frame.name == "run"]
    if not isinstance(error, SimnetError):
        text, own = f"{type(error).__name__}: {error}", own or frames
    else:
        text, own = str(error), own * isinstance(error, ProtocolError)
    return f"{text} ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else text
