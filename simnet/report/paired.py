"""Differences between cells, replicate by replicate. Cells share samples, so much noise cancels."""

from dataclasses import dataclass

import numpy as np

from simnet.schema.base import Array


@dataclass(frozen=True, repr=False)
class Comparison:
    """The mean of `metric` in cell `a` less that in cell `b`, by Student's paired test.

    `low` and `high` end its 95% interval, and `p_value` is two-sided. Under `heavy_tails` a few
    replicates decide one of the means, and neither can be trusted.
    """

    metric: str
    a: int
    b: int
    replicates: int
    difference: float
    low: float
    high: float
    p_value: float
    heavy_tails: bool

    def __repr__(self) -> str:
        doubt = "; heavy tails make the interval and p unreliable" * self.heavy_tails
        return (
            f"<{self.metric} of cell {self.a} − cell {self.b}: {self.difference:.3g} (95% interval "
            f"{self.low:.3g} to {self.high:.3g}), p = {self.p_value:.2g}, "
            f"{self.replicates:,} paired replicates{doubt}>"
        )


def differences(a: Array, b: Array) -> Array:
    """In the replicates that both have a value for."""
    a, b = a[: len(b)], b[: len(a)]
    with np.errstate(invalid="ignore"):
        return (a - b)[~(np.isnan(a) | np.isnan(b))]


def student(gaps: Array) -> tuple[float, float, float, float]:
    """The mean of two or more differences, the ends of its 95% interval, and its p value."""
    from scipy.special import stdtr, stdtrit

    freedom = len(gaps) - 1
    with np.errstate(all="ignore"):
        mean, error = gaps.mean(), np.sqrt(gaps.var() / freedom)
        margin = stdtrit(freedom, 0.975) * error
        p_value = 2 * stdtr(freedom, -abs(mean / error)) if gaps.any() else 1
        return float(mean), float(mean - margin), float(mean + margin), float(p_value)


def beyond_noise(gaps: Array) -> bool:
    """Whether their mean differs from 0. The signs count too, since outliers blind Student."""
    from scipy.special import bdtr

    mean, _, _, p_value = student(gaps)
    contrary = np.sum(np.sign(gaps) == -np.sign(mean))
    signs = 2 * bdtr(contrary, np.count_nonzero(gaps), 0.5)
    return bool(p_value < 0.05 or signs < 0.01 or np.isinf(mean))
