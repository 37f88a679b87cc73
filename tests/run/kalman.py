"""Exact filters and smoothers of linear Gaussian models, for tests to compare with."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm


@dataclass
class Track:
    mean: np.ndarray
    covariance: np.ndarray
    log_likelihood: np.ndarray
    smoothed_mean: np.ndarray
    smoothed_covariance: np.ndarray


def transition(drift, diffusion, gap):
    """Van Loan's exponential: the slope of a prediction, and the covariance that it adds."""
    d = len(drift)
    block = expm(gap * np.block([[-drift, diffusion], [np.zeros((d, d)), drift.T]]))
    return block[d:, d:].T, block[d:, d:].T @ block[:d, d:]


def kalman(model, times, data, start=0.0):
    """`model` is (A, a, H, R, m, P), for dX = AX dt + sqrt(a) dW and y = HX + N(0, R)."""
    drift, diffusion, sensor, noise, m, p = (np.array(part, dtype=float) for part in model)
    steps, total = [], 0.0
    for gap, y in zip(np.diff(times, prepend=start), data, strict=True):
        slope, added = transition(drift, diffusion, gap)
        m, p = ahead = slope @ m, slope @ p @ slope.T + added
        if (seen := ~np.isnan(y)).any():
            h = sensor[seen]
            s = h @ p @ h.T + noise[np.ix_(seen, seen)]
            miss, gain = y[seen] - h @ m, np.linalg.solve(s, h @ p).T
            total -= 0.5 * (miss @ np.linalg.solve(s, miss) + np.linalg.slogdet(2 * np.pi * s)[1])
            m, p = m + gain @ miss, p - gain @ s @ gain.T
        steps.append((m, p, total, slope, *ahead))
    means, covariances, totals, slopes, ahead_means, ahead_covariances = map(
        np.array, zip(*steps, strict=True)
    )
    back_means, back_covariances = means.copy(), covariances.copy()
    for k in reversed(range(1, len(times))):
        gain = np.linalg.solve(ahead_covariances[k], slopes[k] @ covariances[k - 1]).T
        back_means[k - 1] += gain @ (back_means[k] - ahead_means[k])
        back_covariances[k - 1] += gain @ (back_covariances[k] - ahead_covariances[k]) @ gain.T
    return Track(means, covariances, totals, back_means, back_covariances)
