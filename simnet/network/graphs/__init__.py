"""Graphs by a rule and from files. Importing a kind registers it."""

from simnet.network.graphs import families, files, positions

__all__ = ["families", "files", "positions"]
