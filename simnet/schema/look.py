"""The keys of `plot` that change no number."""

from typing import Literal

from simnet.schema.base import Name, Section

Scale = Literal["linear", "log"]
#: As `x`, it makes the main figure a learning curve. Cells are then still weighed by their bytes.
STEP = "step"


class Look(Section):
    """The columns on the axes of the main figure, their scales, and the figures' width."""

    x: Name = "bytes"
    y: Name = "error"
    xscale: Scale | None = None
    yscale: Scale | None = None
    db: bool = False
    width: Literal["page", "column"] = "page"

    @property
    def cost(self) -> str:
        return "bytes" if self.x == STEP else self.x
