"""The bytes of the tables that a run writes."""

from pathlib import Path

import numpy as np

from simnet.report.csv_files import write_csv


def test_columns_that_repeat_one_value_are_written_like_any_other():
    table = {
        "cell": [3, 3, 3],
        "zero": [0.0, -0.0, 0.0],
        "bytes": [56.0] * 3,
        "lag": [np.nan] * 3,
        "time": [np.inf] * 3,
    }
    write_csv(Path("t.csv"), [{name: np.array(column) for name, column in table.items()}])
    assert Path("t.csv").read_text() == (
        "cell,zero,bytes,lag,time\n3,0,56,,inf\n3,-0,56,,inf\n3,0,56,,inf\n"
    )
