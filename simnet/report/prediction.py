"""Whether talking helps on held-out rows. Where sites differ, pooling can predict worse."""

from collections.abc import Iterator

import numpy as np

from simnet.report.choose import ROUNDING, silence, unfitted
from simnet.report.record import Record

_METRIC = "prediction_error"
#: A smaller relative difference is none.
_WORTH_SAYING = 0.001


def on_prediction(record: Record, row: int) -> Iterator[str]:
    """Of the cell that the finding names, and of any other that does help."""
    summary, value = record.summary, record.value(_METRIC, row)
    if np.isnan(pooled := record.value(f"pooled_{_METRIC}", row)):
        return
    # Silence has a choice of methods too, among the cells that are of the same problem.
    alike = np.isclose(summary[f"pooled_{_METRIC}"], pooled, ROUNDING, 0)
    quiet = int(np.where(alike, silence(summary, _METRIC), np.inf).argmin())
    alone = record.value(f"local_{_METRIC}", quiet)
    errors = np.where(alike & (summary["bytes"] > 0), summary[_METRIC], np.inf)
    best, helps = int(errors.argmin()), errors < alone * (1 - _WORTH_SAYING)
    if not summary["bytes"][row]:
        yield f"On held-out rows the {_METRIC} is {alone:.4g}; with all rows pooled, {pooled:.4g}."
    else:
        verdict = "helps prediction" if helps[row] else "does not help prediction"
        verdict += " in any cell" * bool(len(alike) > 1 and alike.all() and not helps.any())
        verdict += " in this cell" * bool(helps.any() and not helps[row])
        yield (
            f"Talking {verdict}: on held-out rows the {_METRIC} is {value:.4g}, against "
            f"{alone:.4g} with no communication and {pooled:.4g} with all rows pooled"
            f"{_agents_helped(record, row, quiet)}."
        )
    if helps.any() and (share := unfitted(summary, "error")[quiet]):
        yield (
            f"That flatters talking: alone, {100 * share:.3g}% of agents have no fit of this "
            "model, and predict from a starting value or a partial fit."
        )
    if helps[best] and errors[best] < errors[row] * (1 - _WORTH_SAYING):
        yield f"It helps most in {record.name(best)}: {record.value(_METRIC, best):.4g}."


def _agents_helped(record: Record, row: int, quiet: int) -> str:
    if "agents" not in record.tables:
        return ""
    cells = record.summary["cell"]
    own = record.of_cell("agents", cells[row])[_METRIC]
    alone = record.of_cell("agents", cells[quiet])[f"local_{_METRIC}"]
    if len(own) != len(alone):
        return ""
    helped = np.sum(own < alone * (1 - _WORTH_SAYING))
    return f"; it is lower than alone for {helped:,} of {np.sum(~np.isnan(alone)):,} agents"
