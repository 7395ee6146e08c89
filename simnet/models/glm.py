"""Generalised linear models, estimated by maximum likelihood."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from simnet.data.stream import Stream
from simnet.estimation.likelihood import Likelihood
from simnet.models.estimator import Estimator
from simnet.models.model import Model
from simnet.schema.base import Array


class Glm(Model):
    def local(self, stream: Stream) -> Estimator:
        return _Fitted(stream, "local")

    def pooled(self, stream: Stream) -> Estimator:
        return _Fitted(stream, "pooled")

    def has_local_fit(self, stream: Stream) -> Array:
        return stream.likelihood().fit.valid


class _Fit(NamedTuple):
    theta: Array
    valid: Array


def _fits(data: Likelihood) -> dict[str, _Fit]:
    local, everyone = data.fit, data.pooled()
    weights = data.rows * local.valid + 1e-300
    start = np.sum(local.theta * weights, axis=1, keepdims=True) / weights.sum(axis=0)
    theta, valid, _ = everyone.minimise(start)
    if not valid.all():  # The workers' mean may be too wild a start.
        theta, valid = np.where(valid, theta, everyone.fit.theta), valid | everyone.fit.valid
    return {"local": _Fit(local.theta, local.valid), "pooled": _Fit(theta, valid)}


#: The pooled fit starts from the local ones, so both are made at once, and kept by step.
_LATEST: WeakKeyDictionary[Stream, dict[int, dict[str, _Fit]]] = WeakKeyDictionary()


class _Fitted(Estimator):
    settles = True

    def __init__(self, stream: Stream, kind: str) -> None:
        super().__init__(stream)
        self._kind = self.shared_as = kind

    def at(self, steps: list[int]) -> list[Array]:
        known = _LATEST.get(self.stream, {})
        fits = {step: known.get(step) or _fits(self.stream.likelihood(step)) for step in steps}
        _LATEST[self.stream] = self._fits = fits
        return [fits[step][self._kind].theta[None] for step in steps]

    def exists(self, steps: list[int]) -> Array:
        return np.array([self._fits[step][self._kind].valid for step in steps])
