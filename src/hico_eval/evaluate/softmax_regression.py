"""Multinomial logistic regression for several regularisation strengths at once, in NumPy.

The features are turned to their principal axes, where the curvature is nearly diagonal, so that L-BFGS needs tens
of steps and not hundreds. Neighbouring strengths share each pass over the features, and start where the stronger
ones ended: from zero, a weak strength overshoots on classes that separate, and takes many times the steps.
"""

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

_MOST_PASSES = 300
_HISTORY = 8
_BLOCK_ROWS = 2048
_MOST_TOGETHER, _MOST_WEIGHTS_TOGETHER = 2, 2**20
_LEAST_VARIANCE = 1e-6
_LEAST_LOGIT = -30.0  # Smaller probabilities become denormal numbers, which are very slow.


@dataclass(frozen=True)
class Basis:
    """Standardises features, turns them to their principal axes, and adds a last column of ones for the bias."""

    mean: Matrix
    deviation: Matrix
    axes: Matrix
    variances: Matrix

    @classmethod
    def of(cls, vectors: Matrix) -> Basis:
        blocks = [vectors[first : first + _BLOCK_ROWS] for first in range(0, len(vectors), _BLOCK_ROWS)]
        mean = vectors.mean(axis=0, dtype=np.float64)
        deviation = np.sqrt(sum(np.square(block - mean).sum(axis=0) for block in blocks) / len(vectors))
        deviation[deviation <= 1e-6 * np.abs(mean)] = np.inf  # What varies only by rounding is constant.
        centre, deviation = mean.astype(np.float32), deviation.astype(np.float32)
        if len(vectors) < vectors.shape[1]:
            few = (vectors - centre) / deviation
            variances, mixes = np.linalg.eigh(few.astype(np.float64) @ few.T / len(few))
            axes = (few.T @ (mixes / np.sqrt(len(few) * np.maximum(variances, _LEAST_VARIANCE)))).astype(np.float32)
        else:
            standard = ((block - centre) / deviation for block in blocks)
            variances, axes = np.linalg.eigh(sum(block.T @ block for block in standard) / np.float32(len(vectors)))
        kept = variances > _LEAST_VARIANCE
        return cls(centre, deviation, axes[:, kept], np.append(variances[kept], 1).astype(np.float32))

    def apply(self, vectors: Matrix) -> Matrix:
        turned = np.ones((len(vectors), len(self.variances)), np.float32)
        for first in range(0, len(vectors), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            turned[rows, :-1] = (vectors[rows] - self.mean) / self.deviation @ self.axes
        return turned


class _Slope(NamedTuple):
    loss: float
    gradient: Matrix
    curvature: float
    """The mean of p(1 - p), which with a feature's variance gives the loss's second derivative."""


def fit(
    inputs: Matrix,
    variances: Matrix,
    labels: NDArray[np.int64],
    start: Matrix,
    strengths: Sequence[float],
    tolerance: float,
) -> list[Matrix]:
    """For each strength, the weights `[classes, columns]` that minimise mean log loss + strength / 2 * |weights|^2.

    `inputs` come from `Basis.apply`, and `strengths` fall. A search ends when it expects to gain under `tolerance`
    of its loss.
    """
    weights = [start] * len(strengths)
    together = min(max(1, _MOST_WEIGHTS_TOGETHER // start.size), _MOST_TOGETHER)
    for numbers in batched(range(len(strengths)), together, strict=False):
        searches = {at: _search(start, variances, strengths[at], tolerance) for at in numbers}
        trials = {at: next(search) for at, search in searches.items()}
        while trials:
            for at, slope in zip(list(trials), _slopes(inputs, labels, np.stack(list(trials.values()))), strict=True):
                try:
                    trials[at] = searches[at].send(slope)
                except StopIteration as found:
                    weights[at] = found.value
                    del trials[at]
        start = weights[numbers[-1]]
    return weights


def probabilities(inputs: Matrix, weights: Matrix) -> Matrix:
    """`[rows, classes]`."""
    logits = inputs @ weights.T
    chances: Matrix = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), 2 * _LEAST_LOGIT))
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _slopes(inputs: Matrix, labels: NDArray[np.int64], weights: Matrix) -> list[_Slope]:
    """The unregularised loss at each of `weights` `[trials, classes, columns]`."""
    trials, classes, columns = weights.shape
    losses, certainty, gradient = np.zeros(trials), np.zeros(trials), np.zeros((trials * classes, columns), np.float32)
    for first in range(0, len(inputs), _BLOCK_ROWS):
        block, truth = inputs[first : first + _BLOCK_ROWS], labels[first : first + _BLOCK_ROWS]
        true = (slice(None), truth, np.arange(len(block)))
        scores = (weights.reshape(-1, columns) @ block.T).reshape(trials, classes, -1)
        scores -= scores.max(axis=1, keepdims=True)
        losses -= scores[true].sum(axis=1, dtype=np.float64)
        np.exp(np.maximum(scores, _LEAST_LOGIT, out=scores), out=scores)
        totals = scores.sum(axis=1, keepdims=True)
        losses += np.log(totals).sum(axis=(1, 2), dtype=np.float64)
        scores /= totals
        certainty += [np.vdot(chances, chances) for chances in scores]
        scores[true] -= 1
        gradient += scores.reshape(-1, len(block)) @ block
    gradient /= (count := len(inputs))
    return [
        _Slope(float(loss) / count, part, max(1 - float(squares) / count, 1e-6) / classes)
        for loss, part, squares in zip(losses, np.split(gradient, trials), certainty, strict=True)
    ]


def _search(weights: Matrix, variances: Matrix, strength: float, tolerance: float) -> Generator[Matrix, _Slope, Matrix]:
    """L-BFGS: yields weights to try, is sent their slope, and returns the best."""
    penalties = np.append(np.full(len(variances) - 1, strength, np.float32), np.float32(0))

    def regularised(weights: Matrix, slope: _Slope) -> _Slope:
        pull = weights * penalties
        return _Slope(slope.loss + float(np.vdot(pull, weights)) / 2, slope.gradient + pull, slope.curvature)

    here = regularised(weights, (yield weights))
    history: deque[tuple[Matrix, Matrix, float]] = deque(maxlen=_HISTORY)
    direction = None
    for _ in range(_MOST_PASSES):
        if direction is None:
            direction = _direction(here.gradient, np.reciprocal(here.curvature * variances + penalties), history)
        gain = -float(np.vdot(here.gradient, direction))
        if gain < tolerance * here.loss:
            break
        trial = weights + direction
        there = regularised(trial, (yield trial))
        if not there.loss < here.loss - 1e-4 * gain:  # Too far: go to the low point of a parabola instead.
            direction *= float(np.clip(gain / (2 * (there.loss - here.loss + gain)), 0.1, 0.5))
            continue
        change = there.gradient - here.gradient
        if (overlap := float(np.vdot(direction, change))) > 0:
            history.append((direction, change, overlap))
        weights, here, direction = trial, there, None
    return weights


def _direction(gradient: Matrix, scales: Matrix, history: Sequence[tuple[Matrix, Matrix, float]]) -> Matrix:
    direction, amounts = -gradient, []
    for step, change, overlap in reversed(history):
        amounts.append(float(np.vdot(step, direction)) / overlap)
        direction -= amounts[-1] * change
    if history:
        _, change, overlap = history[-1]
        scales = scales * (overlap / float(np.vdot(change * scales, change)))
    direction *= scales
    for step, change, overlap in history:
        direction += (amounts.pop() - float(np.vdot(change, direction)) / overlap) * step
    return direction
