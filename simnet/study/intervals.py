"""95% intervals of means over replicates, where they can be trusted.

Student's interval covers too seldom once a few replicates decide the mean, and that shows as
skewness. Cochran's rule asks for 25 × skewness² replicates. With few replicates it would also hide
sound intervals, so a skewness is allowed that a half-normal error passes once in 200 times.
"""

import math

import numpy as np

from simnet.engine.metrics import AVERAGE, METRICS, with_averages
from simnet.engine.outcome import CUBES, SQUARES, Columns
from simnet.schema.base import Array

_ALLOWED_SKEWNESS = 2.4
#: Where theory says that a local fit has an infinite variance, less evidence will do.
_SUSPECT_SKEWNESS = 1


def with_intervals(means: Columns, count: int, random: bool, spare: Array | float) -> Columns:
    """With intervals in place of the deviations. One random replicate gives none.

    `spare` is by how many an agent's samples differ from its features. A local fit's error to the
    power p has a finite variance only if that is at least 2p.
    """
    means, heavy = dict(means), {}
    for name in (name for name in dict.fromkeys([*METRICS, *with_averages()]) if name in means):
        mean = means[name] = np.where(np.isnan(means[name]), np.inf, means[name])  # Overflow.
        if SQUARES + name not in means:
            continue
        variance, third = means.pop(SQUARES + name), means.pop(CUBES + name)
        margin = np.full_like(mean, np.nan if random else 0)
        if count > 1:
            from scipy.special import stdtrit

            metric = name.removeprefix(AVERAGE)
            power = METRICS[metric].power
            allowed = power * max(_ALLOWED_SKEWNESS, math.sqrt(count / 25))
            limit = np.where(spare < 2 * power, _SUSPECT_SKEWNESS, allowed)
            varies = variance > (1e-9 * mean) ** 2
            heavy[name] = varies & (third > limit * variance**1.5)
            hidden = heavy[name] | heavy[name.removesuffix(metric) + "error"] * (power > 1)
            margin = stdtrit(count - 1, 0.975) * np.sqrt(variance / (count - 1))
            margin[hidden] = np.nan
        means[f"{name}_low"], means[f"{name}_high"] = np.maximum(mean - margin, 0), mean + margin
    return means
