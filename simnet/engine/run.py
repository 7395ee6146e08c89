"""Runs the experiments of one world side by side, so that each sample is drawn once."""

from collections.abc import Callable, Sequence

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.engine.mixing import Mixing
from simnet.engine.outcome import Outcome
from simnet.engine.scoring import Scorer
from simnet.engine.simulation import Simulation
from simnet.engine.tally import Tally


def start(experiments: Sequence[Experiment], replicates: range) -> list[Simulation]:
    """The experiments must have the same world."""
    stream = experiments[0].world.open(replicates)
    if any(each.needs.rows for each in experiments):
        stream.keep_rows()  # Another cell's protocol may draw samples before this one starts.
    mixing = Mixing(stream.batch)
    return [Simulation(each, stream, mixing) for each in experiments]


def advance(simulations: Sequence[Simulation], done: int, step: int) -> None:
    """From step `done` to `step`, a window at a time, so that old samples can be let go."""
    stream = simulations[0].stream
    while done < step:
        stream.release(min(done, *(each.oldest_step_needed() for each in simulations)))
        done = min(step, (done // stream.window_steps + 1) * stream.window_steps)
        for simulation in simulations:
            simulation.advance(done)
        stream.reach(done)


def finish(
    simulations: Sequence[Simulation], progress: Callable[[float], None] | None = None
) -> list[list[Outcome]]:
    """Run them to the end, for an outcome for each stop of each."""
    world = simulations[0].experiment.world
    scorer = Scorer(world.model, simulations[0].stream)
    tallies = [Tally(simulation, scorer) for simulation in simulations]

    def record(number: int) -> None:
        baselines = scorer.baseline_totals()
        for tally in tallies:
            tally.record(number, baselines)

    # A protocol that diverges gives infinite errors; that is a result, and no cause for alarm.
    with np.errstate(over="ignore", invalid="ignore"):
        done = 0
        for number, recorded in enumerate(world.records.tolist()):
            advance(simulations, done, recorded)
            done = recorded
            scorer.advance(recorded)
            record(number)
            if progress:
                progress(recorded / world.steps)
        for simulation in simulations:
            simulation.advance(None)
            simulation.ledger.close()
        scorer.conclude()
        record(len(world.records))
        return [tally.outcomes() for tally in tallies]
