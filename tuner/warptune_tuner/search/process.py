"""A Gaussian process over a fixed, finite set of points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

Floats = NDArray[np.floating[Any]]

# Normal priors, as (mean, deviation), on the logarithms of the parameters.
WEIGHT_PRIOR = (0.4, 1.5)
SIGNAL_PRIOR = (0.0, 1.0)
NOISE_PRIOR = (-3.5, 1.0)


class Process:
    """A Matern 3/2 kernel with a weight for each block of features.

    It keeps every point's covariance with the points seen, already whitened. So seeing one more costs a single pass
    over that matrix, and only `fit` has to build it anew.
    """

    def __init__(self, blocks: Sequence[NDArray[np.float32]], capacity: int) -> None:
        self._features = np.hstack(blocks)
        self._block_of = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self._prior = np.array([*[WEIGHT_PRIOR] * len(blocks), SIGNAL_PRIOR, NOISE_PRIOR]).T
        self._logs = self._prior[0].copy()
        self._whitened = np.empty((capacity, len(self._features)), np.float32)
        self._factor = np.zeros((capacity, capacity))
        self.rows: list[int] = []

    def fit(self, rows: Sequence[int], scores: Floats) -> None:
        """Choose the parameters that explain these scores best, and forget all other points."""
        points = self._features[list(rows)].astype(np.float64)
        gaps = np.stack([_squared_gaps(points[:, self._block_of == block]) for block in range(len(self._logs) - 2)])
        bounds = list(zip(self._prior[0] - 3 * self._prior[1], self._prior[0] + 3 * self._prior[1], strict=True))
        self._logs = optimize.minimize(
            self._loss, self._logs, (gaps, scores), "L-BFGS-B", jac=True, bounds=bounds, options={"maxfun": 12}
        ).x
        weights, (self._signal, self._noise) = np.exp(self._logs[:-2]), np.exp(self._logs[-2:]).tolist()
        self._scaled = np.ascontiguousarray((self._features * np.sqrt(weights[self._block_of], dtype=np.float32)).T)
        self._norms = np.einsum("ij,ij->j", self._scaled, self._scaled)
        self.rows, count = list(rows), len(rows)
        covariance = self._covariance(self.rows)
        factor = linalg.cholesky(covariance[:, self.rows] + self._noise * np.eye(count), lower=True)
        self._factor[:count, :count] = factor
        whitened = np.matmul(linalg.inv(factor).astype(np.float32), covariance, out=self._whitened[:count])
        self._variance = self._signal - np.einsum("ij,ij->j", whitened, whitened)

    def add(self, row: int) -> None:
        count = len(self.rows)
        known = self._whitened[:count, row]
        pivot = float(np.sqrt(max(self._variance[row], 0) + self._noise))
        self._factor[count, :count], self._factor[count, count] = known, pivot
        self._whitened[count] = (self._covariance([row])[0] - known @ self._whitened[:count]) / pivot
        self._variance -= self._whitened[count] ** 2
        self.rows.append(row)

    def improvement(self, scores: Floats) -> Floats:
        """Each point's expected gain on the lowest score. `scores` go with `rows`, and are NaN where still awaited."""
        count = len(self.rows)
        factor, known = self._factor[:count, :count], ~np.isnan(scores)
        if not known.all():
            # Believing the prediction for an awaited point removes the doubt around it and changes no mean.
            covariance = factor @ factor[known].T
            scores = covariance @ linalg.solve(covariance[known], scores[known], assume_a="pos")
        mean = linalg.solve_triangular(factor, scores, lower=True).astype(np.float32) @ self._whitened[:count]
        deviation = np.sqrt(np.maximum(self._variance, 1e-6))
        z = (float(scores.min()) - mean) / deviation
        return deviation * (z * special.ndtr(z) + np.exp(-0.5 * z * z) * 0.3989423)

    def _covariance(self, rows: list[int]) -> Floats:
        distance = (-2 * self._scaled[:, rows].T) @ self._scaled
        distance += self._norms
        distance += self._norms[rows, None]
        np.sqrt(np.abs(distance, out=distance), out=distance)
        decay = np.exp(-distance)
        distance += 1
        distance *= decay
        distance *= self._signal
        return distance

    def _loss(self, logs: Floats, gaps: Floats, scores: Floats) -> tuple[float, Floats]:
        """The negative log posterior of the parameters, and its gradient."""
        weights, (signal, noise) = np.exp(logs[:-2]), np.exp(logs[-2:])
        distance = np.sqrt(np.tensordot(weights, gaps, 1))
        decay = signal * np.exp(-distance)
        covariance = (1 + distance) * decay
        factor = linalg.cholesky(covariance + noise * np.eye(len(scores)), lower=True, check_finite=False)
        inverse = linalg.cho_solve((factor, True), np.eye(len(scores)), check_finite=False)
        solved = inverse @ scores
        slope = (inverse - np.outer(solved, solved)) / 2
        by_weight = -0.5 * weights * np.tensordot(gaps, slope * decay, 2)
        gradient = np.append(by_weight, [np.sum(slope * covariance), noise * np.trace(slope)])
        surprise = (logs - self._prior[0]) / self._prior[1]
        loss = scores @ solved / 2 + np.log(np.diag(factor)).sum() + surprise @ surprise / 2
        return float(loss), gradient + surprise / self._prior[1]


def _squared_gaps(points: Floats) -> Floats:
    norms = (points**2).sum(axis=1)
    return np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0)
