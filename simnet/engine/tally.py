"""From one simulation's scores, reports and traffic to the columns of its outcomes."""

import numpy as np

from simnet.engine.metrics import METRICS
from simnet.engine.outcome import REPORTS, Columns, Outcome
from simnet.engine.scoring import Scorer, known_mean, known_totals
from simnet.engine.simulation import Simulation
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS


class Tally:
    def __init__(self, simulation: Simulation, scorer: Scorer) -> None:
        self._simulation, self._scorer, experiment = simulation, scorer, simulation.experiment
        self._size = experiment.checkpoints, len(experiment.world.records) + 1
        #: For the estimate and each curve: its columns, and their totals by checkpoint and record.
        self._totals: dict[str, tuple[list[str], Array]] = {}

    def record(self, number: int, baselines: dict[str, float]) -> None:
        batch = self._simulation.stream.batch
        for name, helds in self._simulation.recorder.held.items():
            rows = []
            for held in helds:
                held.advance(number)
                if name:
                    values = np.nan if held.value is None else held.value.solve()[0, 0]
                    known = np.broadcast_to(True if held.covered is None else held.covered, batch)
                    totals, others = known_totals(name, np.where(known, values, np.nan)), {}
                else:
                    totals, others = self._scorer.totals(held), baselines
                rows.append((*totals.values(), held.mean_lag * batch[1], *others.values()))
            if name not in self._totals:
                self._totals[name] = (
                    [*totals, "lag", *others],
                    np.zeros((*self._size, len(rows[0]))),
                )
            table = self._totals[name][1]
            table[: len(rows), number], table[len(rows) :, number] = rows, rows[-1]

    def outcomes(self) -> list[Outcome]:
        outcomes = [self._outcome(checkpoint) for checkpoint in range(self._size[0])]
        if self._simulation.experiment.needs.last_round is None:
            return outcomes
        # The checkpoints are rounds, and the end of each is a point on the one cell's curve.
        points, last = [*outcomes, outcomes[-1]], outcomes[-1]
        last.curves = {k: np.array([each.curves[k][-1] for each in points]) for k in last.curves}
        last.curves["time"] = np.array([each.by_replicate["time"].sum() for each in points])
        return [last]

    def _outcome(self, checkpoint: int) -> Outcome:
        simulation, scorer = self._simulation, self._scorer
        experiment, ledger, recorder = simulation.experiment, simulation.ledger, simulation.recorder
        held, replicates = recorder.held[""][: checkpoint + 1][-1], simulation.stream.replicates
        score, distance = scorer.scores(held)
        errors, measured = score.by_agent["error"], score.by_agent | distance.by_agent
        by_agent = {k: each.sum(axis=1) for k, each in measured.items() if not METRICS[k].worst}
        by_replicate = score.by_replicate | distance.by_replicate | scorer.pooled_values()
        if experiment.target:
            within = errors <= experiment.target
            by_agent["within_target"], by_replicate["within_target"] = within.sum(1), within.mean(0)
        ended = np.maximum(ledger.landed[checkpoint], recorder.finished[checkpoint])
        last_sample = experiment.world.steps * experiment.world.step_time
        by_replicate |= ledger.by_replicate(checkpoint) | {
            "time": np.maximum(ended, last_sample) / NANOSECONDS,
            "lag": np.broadcast_to(held.lag.max(axis=0) / NANOSECONDS, len(replicates)),
        }
        alone = scorer.local_values() | {"no_local_fit": scorer.no_local_fit}
        for name, values in (alone | recorder.figures(checkpoint)).items():
            by_replicate[name] = known_mean(values)
            by_agent[name] = np.nansum(values, axis=1)
            by_agent[REPORTS + name] = np.sum(~np.isnan(values), axis=1)
        if experiment.needs.rows and checkpoint == self._size[0] - 1:
            by_replicate["no_pooled_fit"] = np.ones(len(replicates)) - scorer.has_pooled
        first: Columns = {}
        if replicates[0] == 0:
            first["estimates"] = score.estimate[..., 0].copy()
            if recorder.errors_at_root is not None:
                first["standard_errors"] = recorder.errors_at_root
            first |= {f"trace.{k}": each for k, each in (ledger.trace(checkpoint) or {}).items()}
        curves: Columns = {}
        for names, table in reversed(self._totals.values()):  # The estimate's lag stands.
            curves |= dict(zip(names, table[checkpoint].T, strict=True))
        return Outcome(
            curves | ledger.over_time(checkpoint),
            by_replicate,
            by_agent | ledger.by_agent(checkpoint),
            {"bytes": ledger.by_link(checkpoint)},
            {"error": errors.ravel()},
            first,
        )
