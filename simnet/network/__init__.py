"""Graphs, weights, links, faults and codecs. Importing a kind registers it."""

from simnet.network import families, graph_files, positions

__all__ = ["families", "graph_files", "positions"]
