"""On a table: each coefficient with its interval, from the protocol and from each site alone."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

import numpy as np

from simnet.agent.protocol import Rooted
from simnet.data.tables.source import TableSource
from simnet.engine.outcome import Columns, stack
from simnet.estimation.solve import standard_errors
from simnet.scenario.cells import Cell
from simnet.schema.base import Array

#: In standard errors. So near the pooled fit, an estimate may borrow that fit's standard errors.
_NEAR = 0.1
#: A forest plot has no room for more.
_MOST_SITES, _MOST_SITE_ROWS = 60, 200_000


def coefficients(cell: Cell, source: TableSource, first: Columns) -> Columns:
    """As the root holds them in the first replicate, or the first agent if there is no root."""
    holder = cell.network.tree.root if isinstance(cell.scenario.protocol, Rooted) else 0
    theta, pooled = first["estimates"][:, :, holder], source.fit
    errors = first.get("standard_errors", np.nan * theta)
    distance = source.measures["error_in_se"].of((theta - pooled.theta)[..., None]).item()
    is_near = distance <= _NEAR and not np.isnan(pooled.freedom)
    if is_borrowed := is_near and bool(np.isnan(errors).any()):
        errors = pooled.standard_errors
    output, feature = np.indices(theta.shape).reshape(2, -1)
    low, high = _interval(theta, errors, pooled.freedom)
    table = {
        "output": np.array(source.output_names, object)[output],
        "feature": np.array(source.feature_names, object)[feature],
        "estimate": theta,
        "standard_error": errors,
        "low": low,
        "high": high,
        "p_value": _p_values(np.abs(theta / errors).ravel(), pooled.freedom),
        "pooled": pooled.theta,
    }
    if ratio := source.family.ratio:
        table |= {ratio: np.exp(theta), f"{ratio}_low": np.exp(low), f"{ratio}_high": np.exp(high)}
    ends = _interval(pooled.theta, pooled.standard_errors, pooled.freedom)
    table |= dict(zip(("pooled_low", "pooled_high"), ends, strict=True))
    table["agent"] = np.full(theta.size, cell.network.topology.names[holder], object)
    table["borrowed_errors"] = np.full(theta.size, is_borrowed)
    return {name: column.ravel() for name, column in table.items()}


def site_fits(cells: Sequence[Cell]) -> Columns:
    """Each agent's fit of its own rows, without the intercepts of `site_effects`."""
    tables, fits_of = [], cache(_fits_of)
    for cell in cells:
        source, names = cell.world.source, cell.network.topology.names
        fits = (
            len(names) <= _MOST_SITES
            and len(cells) * len(names) * source.theta.size <= _MOST_SITE_ROWS
        )
        if fits and isinstance(source, TableSource):
            table = fits_of(source, tuple(names))
            tables.append({"cell": np.full(len(table["agent"]), cell.number), **table})
    return stack(tables)


def _fits_of(source: TableSource, agents: tuple[str, ...]) -> Columns:
    tables, first = [], source.intercepts if source.intercepts > 1 else 0
    for output, name in enumerate(source.output_names):
        data = source.likelihood(output=output).with_one_intercept()
        theta, valid, hessian = data.fit
        errors, freedom = standard_errors(hessian), np.full(valid.shape, np.inf)
        if source.family.has_noise:
            freedom = np.where(data.rows > len(theta), data.rows - len(theta), np.nan)
            errors = errors * np.sqrt(2 * data.at(theta, hessian=False).loss / freedom)
        theta, shown = np.where(valid, theta, np.nan), slice(bool(first), None)
        low, high = _interval(theta, errors, freedom)
        figures = {"estimate": theta, "standard_error": errors, "low": low, "high": high}
        features = np.array(source.feature_names[first:], object)
        tables.append(
            {
                "agent": np.tile(np.array(agents, object), len(features)),
                "output": np.full(len(agents) * len(features), name, object),
                "feature": features.repeat(len(agents)),
                **{column: values[shown].ravel() for column, values in figures.items()},
            }
        )
    return stack(tables)


def _interval(theta: Array, errors: Array, freedom: Array | float) -> tuple[Array, Array]:
    """Wald's at 95%, or Student's where the noise was estimated."""
    margin = errors * NormalDist().inv_cdf(0.975)
    if not np.isinf(freedom).all():
        from scipy.special import stdtrit

        margin = errors * stdtrit(freedom, 0.975)
    return theta - margin, theta + margin


def _p_values(sizes: Array, freedom: float) -> Array:
    if math.isinf(freedom):
        return np.array([math.erfc(size / math.sqrt(2)) for size in sizes])
    from scipy.special import stdtr

    return 2 * stdtr(freedom, -sizes)
