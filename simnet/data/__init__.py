"""Where samples come from: synthetic models and tables. Importing a kind registers it."""

from simnet.data import linear, system, table

__all__ = ["linear", "system", "table"]
