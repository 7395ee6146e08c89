"""Sweeps: tasks, workers, the store of finished work, and the tables made from it."""
