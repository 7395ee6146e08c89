"""Graphs, weights, links, media and faults."""
