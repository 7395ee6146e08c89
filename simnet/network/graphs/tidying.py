"""From the edges that a file states to one link for each direction, with notes of what changed."""

from collections.abc import Mapping

import numpy as np

from simnet.network.graphs.raw_graph import RawGraph
from simnet.network.topology import Topology
from simnet.schema.base import Array


def tidy(
    raw: RawGraph, one_way: Array, values: Mapping[str, Array], positions: Array | None
) -> Topology:
    notes = []
    agents, is_loop = len(raw.names), raw.pairs[:, 0] == raw.pairs[:, 1]
    rows = np.flatnonzero(~is_loop)
    if is_loop.any():
        notes.append(f"Dropped {is_loop.sum():,} self-loops.")
    edges = np.where(one_way[:, None], raw.pairs, np.sort(raw.pairs))[rows]
    if parallel := len(rows) - len(np.unique(edges @ [agents, 1])):
        notes.append(f"Merged {parallel:,} parallel edges, keeping each direction's first.")
    if "loss" in values and raw.multigraph:  # A dead edge must not hide a live one beside it.
        rows = rows[np.argsort(values["loss"][rows] == 1, kind="stable")]
    elif "loss" in values:
        mean, repeated = _mean_by_link(raw.pairs @ [agents, 1], values["loss"])
        values = {**values, "loss": mean}
        if repeated:
            notes.append(f"Averaged the loss of {repeated:,} links that are listed more than once.")
    # Directions as given come first, so that each keeps values of its own.
    back = rows[~one_way[rows]]
    topology = Topology.of_edges(
        raw.names,
        np.concatenate([raw.pairs[rows], raw.pairs[back, ::-1]]),
        directed=True,
        link_values={key: np.concatenate([v[rows], v[back]]) for key, v in values.items()},
        positions=positions,
    )
    if "loss" in values and (dead := topology.link_values["loss"] == 1).any():
        notes.append(f"Left out {dead.sum():,} one-way links that deliver nothing.")
        topology = topology.with_links(~dead)
    return topology.noting(*notes)


def _mean_by_link(codes: Array, values: Array) -> tuple[Array, int]:
    """For each row, the mean of its link's known values; and how many links have several."""
    link = np.unique(codes, return_inverse=True)[1]
    counts = np.bincount(link, ~np.isnan(values))
    means = np.bincount(link, np.nan_to_num(values)) / np.where(counts, counts, np.nan)
    return means[link], int(np.sum(counts > 1))
