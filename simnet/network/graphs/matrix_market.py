"""MatrixMarket, by SciPy."""

import io
from pathlib import Path

import numpy as np

from simnet.io.files import read_text
from simnet.network.graphs.raw_graph import RawGraph
from simnet.network.topology import check_size
from simnet.schema.errors import InputError


def read_matrix_market(path: Path) -> RawGraph:
    """An entry other than 0 in row i and column j is a link from i to j."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    content = read_text(path).strip().encode() + b"\n"
    if b"\0" in content:  # SciPy's reader would end the process.
        raise ValueError("it is not text")
    rows, columns, entries, *_ = mminfo(io.BytesIO(content))
    if rows != columns:
        raise InputError(f"{path} is a {rows:,} × {columns:,} matrix, and a graph's is square.")
    check_size(rows, entries)
    matrix = coo_array(mmread(io.BytesIO(content)))
    if np.isnan(matrix.data).any():
        raise InputError(f"{path} has an entry that is not a number. Write 0 for no link.")
    matrix.eliminate_zeros()
    pairs = np.column_stack(matrix.coords).astype(np.intp)
    return RawGraph(
        [str(i) for i in range(rows)],
        pairs,
        True,
        {"weight": matrix.data.tolist()},
        lambda edge: f"{path}, row {pairs[edge, 0] + 1}, column {pairs[edge, 1] + 1}",
        notes=("Named the agents from 0, as SciPy does: the matrix's row 1 is agent 0.",),
    )
