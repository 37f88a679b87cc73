"""Chemical kinetics: Langevin equations in numbers of molecules, and diffusion-limited rates."""

import numpy as np
from scipy import special, stats

from .known import Known, affine_moments, integral, of_law, of_weight


def gene_expression():
    """Transcription and translation, in minutes. Linear propensities close the moments."""
    case = """
    [model]
    state = ["mrna", "protein"]
    drift = ["20 - 0.2*mrna", "2*mrna - 0.02*protein"]
    noise = [["sqrt(20 + 0.2*mrna)", 0], [0, "sqrt(2*mrna + 0.02*protein)"]]
    [initial]
    point = [80, 7000]
    [time]
    end = 120
    """

    def squared_noise(x):
        return np.diag([20 + 0.2 * x[0], 2 * x[0] + 0.02 * x[1]])

    mean, covariance = affine_moments([20, 0], [[-0.2, 0], [2, -0.02]], squared_noise, [80, 7000])
    return Known(case, mean=mean, covariance=covariance)


def isomerisation():
    """A <-> B among a million molecules, in seconds. The mean and variance are binomial."""
    case = """
    [parameters]
    N = 1e6
    k1 = 300
    k2 = 120
    [model]
    state = ["B"]
    drift = ["k1*(N - B) - k2*B"]
    noise = [["sqrt(k1*(N - B) + k2*B)"]]
    [initial]
    point = [0]
    [time]
    end = 0.01
    """

    def law(t):
        return stats.binom(10**6, -300 / 420 * np.expm1(-420 * t))

    return Known(case, mean=lambda t: law(t).mean(), covariance=lambda t: law(t).var())


def schloegl():
    """The bistable autocatalytic reaction. Its stationary density is exp(int 2f/a) / a."""
    case = """
    [model]
    state = ["n"]
    drift = ["0.015*n^2 + 200 - 1.67e-5*n^3 - 3.5*n"]
    noise = [["sqrt(0.015*n^2 + 200 + 1.67e-5*n^3 + 3.5*n)"]]
    [domain.n]
    lower = 0
    boundary = "reflecting"
    [initial]
    point = [250]
    [time]
    end = inf
    """
    drift = np.polynomial.Polynomial([200, -3.5, 0.015, -1.67e-5])
    squared_noise = np.polynomial.Polynomial([200, 3.5, 0.015, 1.67e-5])

    @np.vectorize
    def weight(n):
        # The constant keeps the integrand of one sign, for a relative tolerance.
        exponent = integral(lambda m: 2 * drift(m) / squared_noise(m) + 2, 0, n) - 2 * n
        return np.exp(exponent) / squared_noise(n)

    return of_weight(case, weight, 0, 1500)


def smoluchowski_encounter():
    """The distance of a pair that reacts on contact, in metres and seconds."""
    case = """
    [parameters]
    D = 2e-9
    [model]
    state = ["r"]
    drift = ["2*D/r"]
    noise = [["sqrt(2*D)"]]
    [domain.r]
    lower = 5e-10
    boundary = "absorbing"
    [initial]
    point = [1e-9]
    [time]
    end = 1e-8
    """
    contact, start, diffusivity = 5e-10, 1e-9, 2e-9

    def density(t, r):
        kernel = stats.norm(scale=np.sqrt(2 * diffusivity * t)).pdf
        return r / start * (kernel(r - start) - kernel(r + start - 2 * contact))

    def mass(t):
        return 1 - contact / start * special.erfc((start - contact) / np.sqrt(4 * diffusivity * t))

    return Known(case, density, mass=mass)


def kramers_escape():
    """Over a barrier of 12 kT. The mean exit time is a double integral."""
    case = """
    [model]
    state = ["q"]
    drift = ["-48*q*(q^2 - 1)"]
    noise = [["sqrt(2)"]]
    [domain.q]
    upper = 1
    boundary = "absorbing"
    [initial]
    point = [-1]
    [time]
    end = inf
    """

    def energy(q):
        return 12 * (q**2 - 1) ** 2

    def behind(q):
        return integral(lambda y: np.exp(energy(q) - energy(y)), -2.5, q)

    return Known(case, mean_exit_time=integral(behind, -1, 1))


def gompertz_growth():
    """A culture of cells over 60 days. Its logarithm is an Ornstein-Uhlenbeck process."""
    case = """
    [model]
    state = ["cells"]
    drift = ["0.1*cells*log(1e9/cells)"]
    noise = [["0.15*cells"]]
    [initial]
    point = [1e3]
    [time]
    end = 60
    """

    def law(t):
        level = np.log(1e9) - 0.15**2 / 0.2
        centre = level + (np.log(1e3) - level) * np.exp(-0.1 * t)
        return stats.lognorm(0.15 * np.sqrt(-np.expm1(-0.2 * t) / 0.2), scale=np.exp(centre))

    return of_law(case, law)


MODELS = [
    gene_expression,
    isomerisation,
    schloegl,
    smoluchowski_encounter,
    kramers_escape,
    gompertz_growth,
]
