"""Runs the experiments of one world side by side, so that each sample is drawn once."""

from collections.abc import Callable, Sequence

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.engine.mixing import Mixing
from simnet.engine.outcome import Outcome
from simnet.engine.scoreboard import Scoreboard
from simnet.engine.simulation import Simulation


def start(experiments: Sequence[Experiment], replicates: range) -> list[Simulation]:
    """The experiments must have the same world."""
    stream = experiments[0].world.open(replicates, any(each.needs_own_sums for each in experiments))
    if any(each.needs.rows for each in experiments):
        stream.keep_rows()  # Another cell's protocol may draw samples before this one starts.
    pooled, mixing = experiments[0].world.pooled(stream), Mixing(stream.batch)
    return [Simulation(each, stream, pooled, mixing) for each in experiments]


def advance(simulations: Sequence[Simulation], done: int, step: int) -> None:
    """From step `done` to `step`, a window at a time, so that old samples can be let go."""
    stream = simulations[0].stream
    while done < step:
        stream.release(min(done, *(each.oldest_step_needed() for each in simulations)))
        done = min(step, stream.window_end(done))
        for simulation in simulations:
            simulation.advance(done)
        stream.reach(done)


def finish(
    simulations: Sequence[Simulation], progress: Callable[[float], None] | None = None
) -> list[list[Outcome]]:
    """Run them to the end, for an outcome for each stop of each."""
    steps, scoreboard, done = simulations[0].stream.steps, Scoreboard(simulations), 0
    # A protocol that diverges gives infinite errors; that is a result, and no cause for alarm.
    with np.errstate(over="ignore", invalid="ignore"):
        for simulation in simulations:
            simulation.advance(0)  # It may ask that the rows be kept, before any is drawn.
        while done < steps:
            until = scoreboard.begin(done)
            advance(simulations, done, until)
            scoreboard.score(done := until)
            if progress:
                progress(done / steps)
        for simulation in simulations:
            simulation.advance(None)
            simulation.ledger.close(simulation.recorder.finished)
        return scoreboard.outcomes()
