"""Which of a graph's links a radio can span."""

import numpy as np

from simnet.network.topology import Topology
from simnet.schema.errors import InputError


class OutOfRange(InputError):
    """The radio leaves the graph in pieces. A sweep sets such a cell aside."""


def within_range(topology: Topology, reach: float, radio: str) -> Topology:
    """Without the longer links. One whose loss was measured exists, however long it is."""
    if topology.places is None:
        return topology
    lengths = topology.places.distance(np.column_stack([topology.sender, topology.receiver]))
    measured = ~np.isnan(topology.link_values.get("loss", np.nan * lengths))
    if not (too_long := (lengths > reach * (1 + 1e-12)) & ~measured).any():
        return topology
    kept = topology.with_links(~too_long)
    if len(parts := kept.parts()) == 1:
        count = f"{too_long.sum():,} of {topology.links:,} one-way links"
        return kept.noting(
            f"Left out {count}, which are beyond {radio}'s range of {_length(reach)}."
        )
    part = np.empty(topology.agents, int)
    part[np.concatenate(parts)] = np.arange(len(parts)).repeat(list(map(len, parts)))
    gap = np.where(
        too_long & (part[topology.sender] != part[topology.receiver]), lengths, np.inf
    ).argmin()
    first, second = (topology.names[end[gap]] for end in (topology.receiver, topology.sender))
    raise OutOfRange(
        f"{radio} cannot span the graph: {first} and {second} are {_length(lengths[gap])} apart, "
        f"and its range is {_length(reach)}. Add relays, choose another radio, or set link.range.",
    )


def _length(metres: float) -> str:
    return f"{metres:.4g} m" if metres < 1000 else f"{metres / 1000:,.5g} km"
