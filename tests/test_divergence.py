"""A value that is not finite travels one hop a round, and only over links that deliver."""

import numpy as np
import pytest
from support import both_engines, estimates_of

import simnet


@both_engines
def test_an_agent_that_diverges_unheard_harms_no_other(engine):
    scenario = {
        "steps": 600,
        "replicates": 2,
        "graph": {"kind": "ring", "agents": 8},
        "link": {"loss": "100%"},
        "data": {"kind": "linear", "theta": [1], "sigma_x": [[30]] + [[1]] * 7},
        "protocol": {"kind": "diffusion_lms", "step_size": 0.02},
    }
    estimates = estimates_of(simnet.run(scenario, engine=engine))[:, 0]
    assert not np.isfinite(estimates[0])
    np.testing.assert_allclose(estimates[1:], 1, atol=0.4)


class Poisoned(simnet.Scheduled):
    """The agent whose features are large holds NaN."""

    kind = "poisoned"
    how: str

    def run(self, agent):
        own = yield from agent.observe_until(agent.steps)
        value = np.where(own.beta > 1e3, np.nan, 1.0)
        if self.how == "exchange":
            for _ in range(2):
                value = value + agent.sum_over_links((yield from agent.exchange(value)).value)
        elif self.how == "sums":
            value = (yield from agent.mix(own * value[0, 0], 2)).beta
        else:
            codec = simnet.Codec.kinds[self.how]()
            value = yield from agent.mix(value, 2, codec)
        agent.publish(value)


@both_engines
@pytest.mark.parametrize("how", ["float64", "float32", "sums", "exchange"])
@pytest.mark.parametrize(
    ("agents", "faults", "reached"),
    [(8, [], [0, 1, 2, 6, 7]), (8, [{"link": [0, 7]}], [0, 1, 2]), (140, [], [0, 1, 2, 138, 139])],
)
def test_nan_goes_as_far_as_the_rounds_and_links_take_it(agents, faults, reached, how, engine):
    scenario = {
        "steps": 5,
        "replicates": 1,
        "graph": {"kind": "ring", "agents": agents},
        "faults": faults,
        "data": {"kind": "linear", "theta": [1], "sigma_x": [[1e3]] + [[1]] * (agents - 1)},
        "protocol": Poisoned(how=how),
    }
    estimates = estimates_of(simnet.run(scenario, engine=engine))
    assert np.flatnonzero(np.isnan(estimates)).tolist() == reached
