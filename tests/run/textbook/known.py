"""How a model's known answer is stated, and exact laws that several fields share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import integrate, linalg, stats


@dataclass(frozen=True)
class Known:
    """Each answer is a function of the time, and the density also of the states."""

    case: str
    density: Callable | None = None
    mean: Callable | None = None
    covariance: Callable | None = None
    mass: Callable | None = None
    expectations: dict[str, Callable] = field(default_factory=dict)
    absorbed: Callable | None = None  # Through each absorbing side.
    mean_exit_time: float | None = None


def of_law(case, law, **more):
    """For one state whose SciPy distribution at each time is `law(t)`."""
    return Known(
        case,
        density=lambda t, x: law(t).pdf(x),
        mean=lambda t: law(t).mean(),
        covariance=lambda t: law(t).var(),
        **more,
    )


def of_weight(case, weight, lower, upper):
    """For one state whose stationary density is a multiple of `weight`."""
    total = integral(weight, lower, upper)
    mean = lower + integral(lambda x: (x - lower) * weight(x), lower, upper) / total
    variance = integral(lambda x: (x - mean) ** 2 * weight(x), lower, upper) / total
    return Known(case, lambda t, x: weight(x) / total, lambda t: mean, lambda t: variance)


def integral(integrand, lower, upper):
    return integrate.quad(integrand, lower, upper, epsabs=0, epsrel=1e-11, limit=500)[0]


def affine_moments(offset, slope, squared_noise, start):
    """Mean and covariance from a point, for the drift `offset + slope x`.

    They obey a closed linear equation if `squared_noise(x)` is affine too.
    """
    slope, d = np.array(slope, dtype=float), len(start)
    constant = np.array(squared_noise(np.zeros(d)), dtype=float)
    system = np.zeros((1 + d + d * d,) * 2)
    means, squares = slice(1, 1 + d), slice(1 + d, None)
    system[means, 0], system[means, means] = offset, slope
    system[squares, 0] = constant.ravel()
    system[squares, means] = np.transpose(
        [(squared_noise(e) - constant).ravel() for e in np.eye(d)]
    )
    system[squares, squares] = np.kron(slope, np.eye(d)) + np.kron(np.eye(d), slope)

    def state(t):
        return linalg.expm(t * system)[:, : 1 + d] @ [1, *start]

    return lambda t: state(t)[means], lambda t: state(t)[squares].reshape(d, d)


def of_linear(case, offset, slope, squared_noise, start, **more):
    """For a linear model from a point, whose law is Gaussian."""
    mean, covariance = affine_moments(offset, slope, lambda x: np.array(squared_noise), start)

    def density(t, *states):
        spread = np.sqrt(np.diag(covariance(t)))
        scores = (np.stack(states, axis=-1) - mean(t)) / spread
        law = stats.multivariate_normal(cov=covariance(t) / np.outer(spread, spread))
        return law.pdf(scores) / spread.prod()

    return Known(case, density, mean, covariance, **more)


def square_root_law(rate, level, sigma, start, t):
    """Of dX = rate (level - X) dt + sigma sqrt(X) dW: a scaled noncentral chi-square."""
    scale = -(sigma**2) * np.expm1(-rate * t) / (4 * rate)
    return stats.ncx2(4 * rate * level / sigma**2, start * np.exp(-rate * t) / scale, scale=scale)
