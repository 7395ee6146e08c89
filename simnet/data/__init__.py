"""Where samples come from: synthetic models and tables. Importing a kind registers it."""

from simnet.data import glm, linear, system, table

__all__ = ["glm", "linear", "system", "table"]
