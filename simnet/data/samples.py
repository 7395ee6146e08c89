"""Consecutive steps of data, held only for the agents that still draw."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from simnet.schema.base import MAX_STEPS, Array

_BLOCK_STEPS = 64


class Samples:
    """Consecutive steps of data, with axes (steps, entries, agents, replicates).

    `values` holds each x above its y. `present` (steps, agents, replicates) is false, and the
    values zero, where an agent drew nothing; it need not be given if all drew. `truth`
    (steps, l, n, 1, replicates) is given only when Θ moves.

    `drawing` (agents,) is false for agents whose rows have run out. The arrays are given, and
    `held`, without those agents; their zeros are filled in only if someone looks.

    If a step can bring several samples, the first axis has one or more rows for each step, and
    `row_steps` gives the step of each.
    """

    def __init__(
        self,
        values: Array,
        features: int,
        present: Array | None = None,
        truth: Array | None = None,
        drawing: Array | None = None,
        row_steps: Array | None = None,
    ) -> None:
        self.row_steps = row_steps
        self.held, self.held_present, self.features, self.truth = values, present, features, truth
        self.drawing = np.ones(values.shape[2], bool) if drawing is None else drawing

    @cached_property
    def values(self) -> Array:
        return self.widened(self.held)

    @cached_property
    def present(self) -> Array:
        return self.widened(self._presence())

    @property
    def x(self) -> Array:
        return self.values[:, : self.features]

    @property
    def y(self) -> Array:
        return self.values[:, self.features :]

    def ages(self) -> Array:
        """By how many steps each row is older than the last."""
        steps = np.arange(len(self.held)) if self.row_steps is None else self.row_steps
        return steps[-1:] - steps

    def next_block(self, longest: int) -> int:
        """How many steps to fetch next: more, the fewer agents still draw."""
        if not self.held.shape[2]:
            return MAX_STEPS
        return min(longest, _BLOCK_STEPS * len(self.drawing) // self.held.shape[2])

    def narrowed(self, array: Array) -> Array:
        """From (..., all agents, replicates) to (..., those that draw, replicates)."""
        everyone = self.held.shape[2] == len(self.drawing)
        return array if everyone else array.compress(self.drawing, axis=-2)

    def widened(self, array: Array, others: Array | float = 0) -> Array:
        """The reverse of `narrowed`, with `others` for the agents left out."""
        if self.held.shape[2] == len(self.drawing):
            return array
        whole = np.full(
            (*array.shape[:-2], len(self.drawing), array.shape[-1]), others, array.dtype
        )
        whole[..., self.drawing, :] = array
        return whole

    def where(self, present: Array) -> "Samples":
        """Without the samples at which `present`, laid out like `held_present`, is false."""
        present = present & self._presence()
        values = self.held * present[:, None]
        return Samples(values, self.features, present, self.truth, self.drawing, self.row_steps)

    def held_for(self, drawing: Array) -> "Samples":
        """With the agents that draw at some earlier or later step."""
        agents = np.count_nonzero(drawing)
        if agents == self.held.shape[2]:
            return self

        def moved(array: Array) -> Array:
            result = np.zeros((*array.shape[:-2], agents, array.shape[-1]), array.dtype)
            result[..., self.drawing[drawing], :] = array.compress(drawing[self.drawing], axis=-2)
            return result

        values, present = moved(self.held), moved(self._presence())
        return Samples(values, self.features, present, self.truth, drawing, self.row_steps)

    @staticmethod
    def joined(parts: Sequence["Samples"]) -> "Samples":
        """A copy of successive parts, which hold the same agents."""
        first, present, truth = parts[0], None, None
        if any(part.held_present is not None for part in parts):
            present = np.concatenate([part._presence() for part in parts])
        if first.truth is not None:
            truth = np.concatenate([part.truth for part in parts if part.truth is not None])
        values = np.concatenate([part.held for part in parts])
        steps = [part.row_steps for part in parts if part.row_steps is not None]
        row_steps = np.concatenate(steps) if steps else None
        return Samples(values, first.features, present, truth, first.drawing, row_steps)

    def _presence(self) -> Array:
        present = self.held_present
        return np.ones(self.held[:, 0].shape, bool) if present is None else present
