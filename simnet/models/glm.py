"""Generalised linear models, estimated by maximum likelihood."""

import numpy as np

from simnet.data.stream import Stream
from simnet.models.model import Baselines, Estimates, Model
from simnet.schema.base import Array


class Glm(Model):
    def baselines(self, stream: Stream) -> Baselines:
        return _Fitted(stream)


class _Fitted(Baselines):
    def at(self, step: int) -> Estimates:
        data = self.stream.likelihood(step)
        local, everyone = data.fit, data.pooled()
        weights = data.rows * local.valid + 1e-300
        start = np.sum(local.theta * weights, axis=1, keepdims=True) / weights.sum(axis=0)
        theta, valid, _ = everyone.minimise(start)
        if not valid.all():  # The workers' mean may be too wild a start.
            theta, valid = np.where(valid, theta, everyone.fit.theta), valid | everyone.fit.valid
        self._fits = local.valid, valid[0]
        return Estimates(local.theta[None], theta[None], local.valid)

    def fits(self) -> tuple[Array, Array]:
        return self._fits
