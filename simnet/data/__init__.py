"""Where samples come from: synthetic models and tables. Importing a kind registers it."""

from simnet.data import glm, linear
from simnet.data.tables import table

__all__ = ["glm", "linear", "table"]
