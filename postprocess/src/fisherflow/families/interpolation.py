"""Interpolation of values on a tensor mesh."""

import itertools

import numpy as np

from fisherflow.result import Array

ORDER = 6


def interpolate(axes: list[Array], values: Array, points: Array) -> Array:
    """By polynomials through the nearest nodes. `points` has a row for each axis."""
    firsts, weights = [], []
    for axis, at in zip(axes, points, strict=True):
        count = min(ORDER, len(axis))
        first = np.clip(np.searchsorted(axis, at) - count // 2, 0, len(axis) - count)
        nodes = [axis[first + j] for j in range(count)]
        lagrange = np.ones((count, len(at)))
        for j, k in itertools.permutations(range(count), 2):
            lagrange[j] *= (at - nodes[k]) / (nodes[j] - nodes[k])
        firsts.append(first)
        weights.append(lagrange)
    total = np.zeros(points.shape[1])
    for offsets in itertools.product(*(range(len(lagrange)) for lagrange in weights)):
        index = tuple(first + j for first, j in zip(firsts, offsets, strict=True))
        weight = np.prod([w[j] for w, j in zip(weights, offsets, strict=True)], axis=0)
        total += weight * values[index]
    return total
