"""From one simulation's scores, reports and traffic to the columns of its outcomes."""

from bisect import bisect_right
from collections import defaultdict

import numpy as np

from simnet.agent.protocol import Rooted
from simnet.engine.baseline import Baseline
from simnet.engine.metrics import AVERAGE, metric_of
from simnet.engine.outcome import REPORTS, Columns, Outcome, moments
from simnet.engine.recorder import Held, State
from simnet.engine.scoring import Scorer, known_mean, known_totals
from simnet.engine.sheet import Sheet
from simnet.engine.simulation import Simulation
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS


class Tally:
    """Has a sheet for each checkpoint begun so far. The last stands for all later ones too."""

    def __init__(
        self, simulation: Simulation, scorer: Scorer, local: Baseline, pooled: Baseline
    ) -> None:
        self._simulation, self._scorer, self._marks = simulation, scorer, simulation.marks
        self._local, self._pooled = local, pooled
        self._sheets = [
            Sheet(self._marks, scorer, local, pooled, simulation.experiment.world.from_step)
        ]
        self._mark = 0
        self._watched_pooled: list[float] = []
        #: The totals of each reported curve, by column, checkpoint and record.
        size = simulation.experiment.checkpoints, len(self._marks.records) + 1
        self._reported: dict[str, Array] = defaultdict(lambda: np.zeros(size))

    def _cells(self) -> list[tuple[Sheet, Held]]:
        helds = self._simulation.recorder.held[""]
        self._sheets += [self._sheets[-1].copy() for _ in helds[len(self._sheets) :]]
        return list(zip(self._sheets, helds, strict=True))

    def ask(self, until: int) -> None:
        marks, first = self._marks, self._mark
        self._mark = stop = bisect_right(marks.steps, until)
        for sheet, held in self._cells():
            sheet.ask(held.spans(first, stop))
        watched = marks.watched[marks.watched_before[first] : marks.watched_before[stop]].tolist()
        self._watched_pooled += [self._pooled.scores[step].total("error") for step in watched]
        self._take_reports(first, stop)

    def enter(self) -> None:
        for sheet in self._sheets:
            sheet.enter()

    def _take_reports(self, first: int, stop: int) -> None:
        before, batch = self._marks.records_before, self._scorer.batch
        for name, helds in self._simulation.recorder.held.items():
            for checkpoint, held in enumerate(helds if name else ()):
                for begin, end, (value, covered, *_) in held.spans(first, stop):
                    if value is None or before[begin] == before[end]:
                        continue
                    known = np.broadcast_to(True if covered is None else covered, batch)
                    totals = known_totals(name, np.where(known, value.solve()[0, 0], np.nan))
                    for column, total in totals.items():
                        self._reported[column][checkpoint:, before[begin] : before[end]] = total

    def outcomes(self, no_local_fit: Array) -> list[Outcome]:
        experiment, cells, end = self._simulation.experiment, self._cells(), self._mark
        self._take_reports(end, end + 1)
        ends = [(sheet, next(held.spans(end, end + 1))[2]) for sheet, held in cells]
        outcomes = [
            self._outcome(checkpoint, *ends[min(checkpoint, len(ends) - 1)], no_local_fit)
            for checkpoint in range(experiment.checkpoints)
        ]
        if experiment.needs.last_round is None:
            return outcomes
        # The checkpoints are rounds, and the end of each is a point on the one cell's curve.
        points, last = [*outcomes, outcomes[-1]], outcomes[-1]
        last.curves = {k: np.array([each.curves[k][-1] for each in points]) for k in last.curves}
        last.curves["time"] = np.array([each.by_replicate["time"].sum() for each in points])
        return [last]

    def _outcome(self, checkpoint: int, sheet: Sheet, state: State, no_local_fit: Array) -> Outcome:
        simulation, replicates = self._simulation, self._scorer.batch[1]
        experiment, ledger, recorder = simulation.experiment, simulation.ledger, simulation.recorder
        scored = self._scorer.of_scored
        estimate, measured, by_replicate = sheet.conclude(state)
        by_agent = {name: each.sum(axis=1) for name, each in measured.items()}
        if experiment.target:
            within = measured["error"] <= experiment.target
            by_agent["within_target"], by_replicate["within_target"] = (
                within.sum(1),
                scored(within).mean(0),
            )
        for name, each in self._pooled.figures.items():
            metric = self._scorer.main[metric_of(name.removeprefix("pooled_"))]
            by_replicate[name] = metric.over_agents(each)
            by_agent |= {name: each.sum(axis=1)} if metric.by_own_rows else {}
        by_replicate |= ledger.by_replicate(checkpoint) | {
            "time": ledger.length[checkpoint],
            "lag": np.broadcast_to(state.lag.max(axis=0) / NANOSECONDS, replicates),
        }
        alone = self._local.figures | {"no_local_fit": no_local_fit}
        if isinstance(experiment.protocol, Rooted):
            heard = state.value is not None if state.covered is None else state.covered
            alone["unheard"] = np.ones(self._scorer.batch) - heard
        for name, values in (alone | recorder.figures(checkpoint)).items():
            own = self._scorer.main.get(metric_of(name.removeprefix("local_")))
            by_replicate[name] = (
                own.over_agents(values) if own and own.by_own_rows else known_mean(scored(values))
            )
            by_agent[name] = np.nansum(values, axis=1)
            by_agent[REPORTS + name] = np.sum(~np.isnan(values), axis=1)
        if experiment.needs.rows and checkpoint == experiment.checkpoints - 1:
            exists = simulation.pooled.exists([experiment.world.steps])
            by_replicate["no_pooled_fit"] = np.ones(replicates) - (exists is None or exists[0, 0])
        curves = {name: table[checkpoint] for name, table in self._reported.items()}
        curves |= sheet.curves() | self._local.curves | self._pooled.curves
        return Outcome(
            curves | ledger.over_time(checkpoint),
            self._overall(sheet, by_replicate, checkpoint),
            by_replicate,
            by_agent | ledger.by_agent(checkpoint),
            {"bytes": ledger.by_link(checkpoint)},
            {name: scored(each).ravel() for name, each in measured.items()},
            self._of_first_replicate(estimate, checkpoint),
        )

    def _overall(self, sheet: Sheet, by_replicate: Columns, checkpoint: int) -> Columns:
        if not self._watched_pooled:
            return {}
        counted = self._marks.phase_after <= self._simulation.experiment.stops[checkpoint]
        overall = {"watched": np.array([sheet.watched, self._watched_pooled])[:, counted]}
        for name in self._scorer.main:
            overall |= moments(AVERAGE + name, by_replicate[AVERAGE + name][None])
        return overall

    def _of_first_replicate(self, estimate: Array, checkpoint: int) -> Columns:
        simulation = self._simulation
        if simulation.stream.replicates[0]:
            return {}
        first = {"estimates": estimate[..., 0].copy()}
        if simulation.recorder.errors_at_root is not None:
            first["standard_errors"] = simulation.recorder.errors_at_root
        return first | simulation.ledger.trace(checkpoint)
