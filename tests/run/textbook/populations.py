"""Population genetics and ecology, in generations."""

import numpy as np
from scipy import stats

from .known import Known, integral, of_law


def kimura_fixation():
    """The fate of a rare, favoured allele."""
    case = """
    [parameters]
    N = 5000
    s = 0.001
    [model]
    state = ["p"]
    drift = ["s*p*(1 - p)"]
    noise = [["sqrt(p*(1 - p)/(2*N))"]]
    [domain.p]
    lower = 0
    upper = 1
    boundary = "absorbing"
    [initial]
    point = [0.01]
    [time]
    end = inf
    """
    fixed = np.expm1(-20 * 0.01) / np.expm1(-20)
    return Known(case, absorbed=lambda t: [1 - fixed, fixed])


def loss_of_heterozygosity():
    """Under drift alone it decays at the rate 1/2N."""
    case = """
    [model]
    state = ["p"]
    drift = [0]
    noise = [["sqrt(p*(1 - p)/2e4)"]]
    [domain.p]
    lower = 0
    upper = 1
    boundary = "absorbing"
    [initial]
    point = [0.2]
    [time]
    end = 40000
    [expectations]
    H = "2*p*(1 - p)"
    """
    return Known(
        case,
        expectations={"H": lambda t: 0.32 * np.exp(-t / 2e4)},
        mean_exit_time=-4e4 * (0.2 * np.log(0.2) + 0.8 * np.log(0.8)),
    )


def mutation_and_selection():
    """Wright's stationary law, which is infinite at both ends."""
    case = """
    [parameters]
    N = 1e4
    u = 1e-5
    v = 5e-6
    s = -1e-4
    [model]
    state = ["p"]
    drift = ["u*(1 - p) - v*p + s*p*(1 - p)"]
    noise = [["sqrt(p*(1 - p)/(2*N))"]]
    [initial]
    point = [0.5]
    [time]
    end = inf
    """

    def moment(k):
        return integral(lambda u: (p := stats.beta.ppf(u, 0.4, 0.2)) ** k * np.exp(-4 * p), 0, 1)

    mean = moment(1) / moment(0)
    return Known(case, mean=lambda t: mean, covariance=lambda t: moment(2) / moment(0) - mean**2)


def feller_branching():
    """A supercritical population, which either dies out or grows without bound."""
    case = """
    [model]
    state = ["n"]
    drift = ["0.05*n"]
    noise = [["sqrt(1.2*n)"]]
    [domain.n]
    lower = 0
    boundary = "absorbing"
    [initial]
    point = [10]
    [time]
    end = 100
    [expectations]
    size = "n"
    """
    return Known(
        case,
        mass=lambda t: -np.expm1(2 * 0.05 * 10 / (1.2 * np.expm1(-0.05 * t))),
        expectations={"size": lambda t: 10 * np.exp(0.05 * t)},
    )


def stochastic_logistic():
    """Growth to a carrying capacity in a varying environment. The limit is a gamma law."""
    case = """
    [model]
    state = ["n"]
    drift = ["0.4*n*(1 - n/25000)"]
    noise = [["0.5*n"]]
    [initial]
    point = [100]
    [time]
    end = inf
    """
    return of_law(case, lambda t: stats.gamma(2 * 0.4 / 0.25 - 1, scale=0.25 * 25000 / 0.8))


def three_alleles():
    """Neutral, with mutation to each allele whatever the parent. The limit is Dirichlet's law."""
    case = """
    [model]
    state = ["p", "q"]
    drift = ["(3 - 12*p)/2", "(4 - 12*q)/2"]
    noise = [["sqrt(p*(1 - p))", 0], ["-q*sqrt(p/(1 - p))", "sqrt(q*(1 - p - q)/(1 - p))"]]
    [initial]
    point = [0.3, 0.3]
    [time]
    end = inf
    """
    law = stats.dirichlet([3, 4, 5])
    return Known(case, mean=lambda t: law.mean()[:2], covariance=lambda t: law.cov()[:2, :2])


MODELS = [
    kimura_fixation,
    loss_of_heterozygosity,
    mutation_and_selection,
    feller_branching,
    stochastic_logistic,
    three_alleles,
]
