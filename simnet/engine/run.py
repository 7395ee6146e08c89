"""Runs the simulations of one world side by side, so that each sample is drawn once."""

from collections.abc import Callable, Sequence

import numpy as np

from simnet.data.stream import Stream
from simnet.engine.agents import AgentsSimulation
from simnet.engine.batched import BatchedSimulation
from simnet.engine.outcome import REPORTS, Outcome
from simnet.engine.scoring import Judge, known_mean
from simnet.engine.setup import Experiment, World
from simnet.engine.simulation import Simulation
from simnet.network.faults import Outages
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS

ENGINES = {"agents": AgentsSimulation, "batched": BatchedSimulation}
_SCORES = (
    "error",
    "error_worst",
    "mse",
    "spread",
    "distance_to_pooled",
    "lag",
    "local_error",
    f"{REPORTS}local_error",
    "pooled_error",
)


def open_stream(world: World, replicates: range) -> Stream:
    awake = None
    if world.faults:
        outages = Outages(world.faults, world.seed, replicates)

        def awake(steps: range, agents: Array) -> Array:
            return outages.awake(np.array(steps) * world.step_time, agents)

    return Stream(
        world.source, world.agents, replicates, world.steps, world.record_every, world.seed, awake
    )


def advance(simulations: Sequence[Simulation], done: int, step: int) -> None:
    """From step `done` to `step`, a window at a time, so that old samples can be let go."""
    stream = simulations[0].stream
    while done < step:
        stream.release(min(done, *(each.oldest_step_needed() for each in simulations)))
        done = min(step, (done // stream.window_steps + 1) * stream.window_steps)
        for simulation in simulations:
            simulation.advance(done)
        stream.reach(done)


def simulate(
    experiments: Sequence[Experiment],
    replicates: range,
    progress: Callable[[float], None] | None = None,
) -> list[list[Outcome]]:
    """An outcome for each stop of each experiment. The experiments must have the same world."""
    world = experiments[0].world
    stream = open_stream(world, replicates)
    if any(experiment.protocol.last_round() is not None for experiment in experiments):
        stream.keep_rows()  # Another cell's protocol may draw samples before this one starts.
    simulations = [
        ENGINES[experiment.engine](experiment, stream, replicates) for experiment in experiments
    ]
    judge = Judge(stream)
    scores = [
        np.empty((experiment.checkpoints, len(world.records) + 1, len(_SCORES)))
        for experiment in experiments
    ]

    def record(number: int) -> None:
        baselines = *judge.local_total(), judge.pooled.totals[0]
        for simulation, table in zip(simulations, scores, strict=True):
            rows = []
            for holdings in simulation.recorder.holdings:
                holdings.advance(number)
                score, distance = judge.score(holdings)
                lag = holdings.mean_lag * len(replicates)
                rows.append((*score.totals, distance, lag, *baselines))
            table[: len(rows), number], table[len(rows) :, number] = rows, rows[-1]

    # A protocol that diverges gives infinite errors; that is a result, and no cause for alarm.
    with np.errstate(over="ignore", invalid="ignore"):
        done = 0
        for number, recorded in enumerate(world.records.tolist()):
            advance(simulations, done, recorded)
            done = recorded
            judge.advance(recorded)
            record(number)
            if progress:
                progress(recorded / world.steps)
        for simulation in simulations:
            simulation.advance(None)
            simulation.ledger.close()
        judge.conclude()
        record(len(world.records))
        return [
            _outcomes(simulation, judge, table)
            for simulation, table in zip(simulations, scores, strict=True)
        ]


def _outcomes(simulation: Simulation, judge: Judge, table: Array) -> list[Outcome]:
    outcomes = [
        _outcome(simulation, checkpoint, judge, rows) for checkpoint, rows in enumerate(table)
    ]
    if simulation.experiment.protocol.last_round() is None:
        return outcomes
    # The checkpoints are rounds, and the end of each is a point on the one cell's curve.
    points, last = [*outcomes, outcomes[-1]], outcomes[-1]
    last.curves = {
        name: np.array([each.curves[name][-1] for each in points]) for name in last.curves
    }
    last.curves["time"] = np.array([each.by_replicate["time"].sum() for each in points])
    return [last]


def _outcome(simulation: Simulation, checkpoint: int, judge: Judge, scores: Array) -> Outcome:
    ledger, recorder, world = simulation.ledger, simulation.recorder, simulation.experiment.world
    holdings, count = recorder.holdings[: checkpoint + 1][-1], len(simulation.replicates)
    score = judge.score(holdings)[0]
    per_agent = {
        "error": score.errors,
        "mse": score.squares,
        "distance_to_pooled": judge.distances(score),
    }
    if simulation.experiment.target:
        per_agent["within_target"] = score.errors <= simulation.experiment.target
    ended = np.maximum(ledger.landed[checkpoint], recorder.finished[checkpoint])
    by_replicate = {
        **{name: values.mean(axis=0) for name, values in per_agent.items()},
        "error_worst": score.errors.max(axis=0),
        "pooled_error": judge.pooled.errors[0],
        **ledger.by_replicate(checkpoint),
        "time": np.maximum(ended, world.steps * world.step_time) / NANOSECONDS,
        "lag": np.broadcast_to(holdings.lag.max(axis=0) / NANOSECONDS, count),
    }
    by_agent = {name: values.sum(axis=1) for name, values in per_agent.items()}
    alone = {"local_error": judge.local_errors(), "no_local_fit": judge.no_local_fit}
    for name, values in (alone | recorder.figures(checkpoint)).items():
        reported = ~np.isnan(values)
        by_replicate[name] = known_mean(values)
        by_agent[name] = np.sum(values, axis=1, where=reported)
        by_agent[f"{REPORTS}{name}"] = reported.sum(axis=1)
    if simulation.experiment.protocol.last_round() == checkpoint:
        by_replicate["no_pooled_fit"] = 1.0 - judge.baselines.pooled_exists()
    first = {}
    if simulation.replicates[0] == 0:
        first["estimates"] = score.estimate[..., 0].copy()
        if recorder.standard_errors is not None:
            first["standard_errors"] = recorder.standard_errors
        first |= {
            f"trace.{name}": column for name, column in (ledger.trace(checkpoint) or {}).items()
        }
    return Outcome(
        dict(zip(_SCORES, scores.T, strict=True)) | ledger.over_time(checkpoint),
        by_replicate,
        by_agent | ledger.by_agent(checkpoint),
        {"bytes": ledger.by_link(checkpoint)},
        {"error": score.errors.ravel()},
        first,
    )
