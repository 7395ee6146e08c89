"""Whether talking helps on held-out rows. Where sites differ, pooling can predict worse."""

from collections.abc import Iterator

import numpy as np

from simnet.report.record import Record

_METRIC = "prediction_error"
#: A smaller relative difference is none.
_WORTH_SAYING = 0.001


def on_prediction(record: Record, row: int) -> Iterator[str]:
    """Of the cell that the finding names, and of any other that does help."""
    value, alone, pooled = (record.value(kind + _METRIC, row) for kind in ("", "local_", "pooled_"))
    if np.isnan(alone):
        return
    summary = record.summary
    with np.errstate(all="ignore"):
        ratios = np.where(summary["bytes"] > 0, summary[_METRIC] / summary[f"local_{_METRIC}"], 1)
    best = int(np.nan_to_num(ratios, nan=1).argmin())
    helps = ratios < 1 - _WORTH_SAYING
    if not summary["bytes"][row]:
        yield f"On held-out rows the {_METRIC} is {alone:.4g}; with all rows pooled, {pooled:.4g}."
    else:
        verdict = "helps prediction" if helps[row] else "does not help prediction"
        verdict += " in any cell" * (len(ratios) > 1 and not helps.any())
        verdict += " in this cell" * bool(helps.any() and not helps[row])
        yield (
            f"Talking {verdict}: on held-out rows the {_METRIC} is {value:.4g}, against "
            f"{alone:.4g} with no communication and {pooled:.4g} with all rows pooled"
            f"{_agents_helped(record, row)}."
        )
    if helps[best] and ratios[best] < ratios[row] * (1 - _WORTH_SAYING):
        yield f"It helps most in {record.name(best)}: {record.value(_METRIC, best):.4g}."


def _agents_helped(record: Record, row: int) -> str:
    if "agents" not in record.tables:
        return ""
    agents = record.of_cell("agents", record.summary["cell"][row])
    own, alone = agents[_METRIC], agents[f"local_{_METRIC}"]
    helped = np.sum(own < alone * (1 - _WORTH_SAYING))
    return f"; it is lower than alone for {helped:,} of {np.sum(~np.isnan(alone)):,} agents"
