"""Where samples come from: synthetic models and tables. Importing a kind registers it."""

from simnet.data import glm, linear, table

__all__ = ["glm", "linear", "table"]
