"""Interest rates, in years."""

import numpy as np
from scipy import stats

from .known import Known, of_law, of_linear, square_root_law


def vasicek_bond():
    """The short rate and its integral are jointly Gaussian."""
    case = """
    [model]
    state = ["r", "R"]
    drift = ["0.3*(0.05 - r)", "r"]
    noise = [[0.012], [0]]
    [initial]
    point = [0.02, 0]
    [time]
    end = 10
    [expectations]
    bond = "exp(-R)"
    """

    def bond(t):
        b = -np.expm1(-0.3 * t) / 0.3
        return np.exp((0.05 - 0.012**2 / 0.18) * (b - t) - (0.012 * b) ** 2 / 1.2 - 0.02 * b)

    slope, squared_noise = [[-0.3, 0], [1, 0]], [[0.012**2, 0], [0, 0]]
    return of_linear(case, [0.015, 0], slope, squared_noise, [0.02, 0], expectations={"bond": bond})


def cox_ingersoll_ross():
    """From a rate of ten basis points, over thirty years."""
    case = """
    [model]
    state = ["r"]
    drift = ["0.15*(0.04 - r)"]
    noise = [["0.08*sqrt(r)"]]
    [initial]
    point = [0.001]
    [time]
    end = 30
    """
    return of_law(case, lambda t: square_root_law(0.15, 0.04, 0.08, 0.001, t))


def ahn_gao():
    """The 3/2 model, whose inverse is a square-root process. Its tail is a power."""
    case = """
    [model]
    state = ["r"]
    drift = ["3.5*r*(0.08 - r)"]
    noise = [["1.2*r^1.5"]]
    [initial]
    point = [0.05]
    [time]
    end = 10
    """

    def density(t, r):
        return square_root_law(0.28, (3.5 + 1.44) / 0.28, 1.2, 20, t).pdf(1 / r) / r**2

    return Known(case, density)


def black_karasinski():
    """A lognormal rate around a level that rises."""
    case = """
    [model]
    state = ["r"]
    drift = ["r*(0.2*(log(0.03) + 0.04*t - log(r)) + 0.3^2/2)"]
    noise = [["0.3*r"]]
    [initial]
    point = [0.03]
    [time]
    end = 20
    """

    def law(t):
        median = 0.03 * np.exp(0.04 * (t + np.expm1(-0.2 * t) / 0.2))
        return stats.lognorm(0.3 * np.sqrt(-np.expm1(-0.4 * t) / 0.4), scale=median)

    return of_law(case, law)


def two_factor_gaussian():
    """G2++, with the strong negative correlation that fits to swaptions give."""
    case = """
    [model]
    state = ["x", "y"]
    drift = ["-0.77*x", "-0.08*y"]
    noise = [[0.022, 0], [0, 0.0104]]
    correlation = [[1, -0.95], [-0.95, 1]]
    [initial]
    point = [0, 0]
    [time]
    end = 10
    """
    cross = -0.95 * 0.022 * 0.0104
    squared_noise = [[0.022**2, cross], [cross, 0.0104**2]]
    return of_linear(case, [0, 0], [[-0.77, 0], [0, -0.08]], squared_noise, [0, 0])


MODELS = [vasicek_bond, cox_ingersoll_ross, ahn_gao, black_karasinski, two_factor_gaussian]
