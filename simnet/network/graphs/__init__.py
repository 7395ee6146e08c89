"""Graphs by a rule and from files. Importing a kind registers it."""

from simnet.network.graphs import edges, families, files, positions

__all__ = ["edges", "families", "files", "positions"]
