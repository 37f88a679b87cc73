"""Statistical mechanics, random vibration and transport."""

import numpy as np
from scipy import stats

from .known import Known, integral, of_weight


def sedimentation():
    """Perrin's grains above the floor of a cell, in metres and seconds, by Smoluchowski's law."""
    case = """
    [model]
    state = ["z"]
    drift = [-5e-8]
    noise = [["sqrt(2*4e-13)"]]
    [domain.z]
    lower = 0
    boundary = "reflecting"
    [initial]
    point = [5e-5]
    [time]
    end = 3600
    """
    speed, diffusivity, start = 5e-8, 4e-13, 5e-5

    def density(t, z):
        free = stats.norm(scale=np.sqrt(2 * diffusivity * t))
        rate, image = speed / diffusivity, z + start - speed * t
        reflected = np.exp(-rate * z) * (free.pdf(image) + rate * free.sf(image))
        return free.pdf(z - start + speed * t) + reflected

    return Known(case, density)


def duffing():
    """A lightly damped, hardening spring under white noise ends in Boltzmann's law."""
    case = """
    [model]
    state = ["x", "v"]
    drift = ["v", "-0.2*v - x - 0.5*x^3"]
    noise = [[0], ["sqrt(0.4)"]]
    [initial]
    mean = [0, 0]
    covariance = [[0.1, 0], [0, 0.1]]
    [time]
    end = inf
    """
    position = of_weight(case, lambda x: np.exp(-(x**2) / 2 - x**4 / 8), -8, 8)
    return Known(
        case,
        density=lambda t, x, v: position.density(t, x) * stats.norm.pdf(v),
        covariance=lambda t: np.diag([position.covariance(t), 1]),
    )


def laser_threshold():
    """Risken's intensity of one mode, just above threshold."""
    case = """
    [model]
    state = ["I"]
    drift = ["2*(2 - I)*I + 4"]
    noise = [["sqrt(8*I)"]]
    [initial]
    point = [0]
    [time]
    end = inf
    """
    return of_weight(case, lambda i: np.exp(-((i - 2) ** 2) / 4), 0, 30)


def josephson_junction():
    """Overdamped, below its critical current. The mean voltage is Stratonovich's formula."""
    case = """
    [model]
    state = ["phi"]
    drift = ["0.8 - sin(phi)"]
    noise = [["sqrt(2*0.05)"]]
    [domain.phi]
    lower = 0
    upper = "2*pi"
    boundary = "periodic"
    [initial]
    point = [0]
    [time]
    end = inf
    [expectations]
    voltage = "0.8 - sin(phi)"
    """

    def ahead(phi):
        return integral(
            lambda y: np.exp((np.cos(phi) - np.cos(phi + y) - 0.8 * y) / 0.05), 0, 2 * np.pi
        )

    voltage = -2 * np.pi * 0.05 * np.expm1(-2 * np.pi * 0.8 / 0.05) / integral(ahead, 0, 2 * np.pi)
    return Known(case, expectations={"voltage": lambda t: voltage})


def dry_friction():
    """The speed of a block on a shaken table, by Caughey and Dienes's law."""
    case = """
    [model]
    state = ["v"]
    drift = ["-2*sign(v)"]
    noise = [[1.5]]
    [initial]
    point = [1]
    [time]
    end = 3
    """

    def density(t, v):
        free, rate = stats.norm(scale=1.5 * np.sqrt(t)), 2 / 1.5**2
        passing = np.exp(-rate * (abs(v) - 1) - rate * t) * free.pdf(v - 1)
        return passing + rate * np.exp(-2 * rate * abs(v)) * free.sf(abs(v) + 1 - 2 * t)

    return Known(case, density)


def taylor_dispersion():
    """A solute in a shear flow between two plates. Its variance is Aris's series."""
    case = """
    [model]
    state = ["x", "y"]
    drift = ["20*y", 0]
    noise = [["sqrt(2)", 0], [0, "sqrt(2)"]]
    [domain.y]
    lower = 0
    upper = 1
    boundary = "reflecting"
    [initial]
    density = "exp(-x^2/2)"
    [time]
    end = 2
    [expectations]
    spread = "(x - 10*t)^2"
    """
    rates = (np.pi * np.arange(1, 400, 2)) ** 2

    def spread(t):
        return 1 + 2 * t + np.sum(6400 / rates**3 * (t + np.expm1(-rates * t) / rates))

    return Known(case, mean=lambda t: [10 * t, 0.5], expectations={"spread": spread})


MODELS = [
    sedimentation,
    duffing,
    laser_threshold,
    josephson_junction,
    dry_friction,
    taylor_dispersion,
]
