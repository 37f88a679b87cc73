"""Neuroscience, in millivolts and milliseconds."""

import numpy as np
from scipy import special, stats

from .known import Known, integral, of_law, of_linear


def leaky_integrate_and_fire():
    """The mean interval between spikes is Siegert's integral."""
    case = """
    [parameters]
    tau = 20
    [model]
    state = ["V"]
    drift = ["(-55 - V)/tau"]
    noise = [["4/sqrt(tau)"]]
    [domain.V]
    upper = -50
    boundary = "absorbing"
    [initial]
    point = [-65]
    [time]
    end = 500
    """
    interval = 20 * np.sqrt(np.pi) * integral(lambda u: special.erfcx(-u), -10 / 4, 5 / 4)
    return Known(case, mean_exit_time=interval)


def gerstein_mandelbrot():
    """A perfect integrator, whose intervals are inverse Gaussian."""
    case = """
    [model]
    state = ["V"]
    drift = [1.5]
    noise = [[0.6]]
    [domain.V]
    upper = -50
    boundary = "absorbing"
    [initial]
    point = [-70]
    [time]
    end = 20
    """
    mean, shape = 20 / 1.5, (20 / 0.6) ** 2
    return Known(case, mass=stats.invgauss(mean / shape, scale=shape).sf, mean_exit_time=mean)


def theta_neuron():
    """Below threshold, with noisy input. The rate is that of the quadratic integrate-and-fire."""
    case = """
    [parameters]
    I = -0.3
    sigma = 0.8
    [model]
    state = ["theta"]
    drift = ["1 - cos(theta) + (1 + cos(theta))*I"]
    noise = [["sigma*(1 + cos(theta))"]]
    calculus = "stratonovich"
    [domain.theta]
    lower = "-pi"
    upper = "pi"
    boundary = "periodic"
    [initial]
    point = [-1]
    [time]
    end = inf
    [expectations]
    rate = "(1 - cos(theta) + (1 + cos(theta))*(I - sigma^2*sin(theta)/2))/(2*pi)"
    """
    half = integral(lambda u: np.exp(0.3 * u**2 - 0.8**4 * u**6 / 48), 0, 10)
    return Known(case, expectations={"rate": lambda t: 1 / (2 * np.sqrt(np.pi) * half)})


def synaptic_filtering():
    """A passive membrane under a current in pA that has a correlation time of its own."""
    case = """
    [model]
    state = ["V", "I"]
    drift = ["(-70 - V + 0.1*I)/20", "(150 - I)/2"]
    noise = [[0], [60]]
    [initial]
    point = [-70, 0]
    [time]
    end = 100
    """
    slope = [[-1 / 20, 0.1 / 20], [0, -1 / 2]]
    return of_linear(case, [-70 / 20, 75], slope, [[0, 0], [0, 3600]], [-70, 0])


def driven_membrane():
    """A sinusoidal input of 40 Hz, over ten of its periods."""
    case = """
    [model]
    state = ["V"]
    drift = ["(-65 - V + 12*sin(2*pi*t/25))/10"]
    noise = [[0.3]]
    [initial]
    point = [-65]
    [time]
    end = 250
    """

    def law(t):
        pole = 0.1 + 2j * np.pi / 25
        response = (1.2 * np.exp(-0.1 * t) * np.expm1(pole * t) / pole).imag
        return stats.norm(-65 + response, 0.3 * np.sqrt(-5 * np.expm1(-0.2 * t)))

    return of_law(case, law)


MODELS = [
    leaky_integrate_and_fire,
    gerstein_mandelbrot,
    theta_neuron,
    synaptic_filtering,
    driven_membrane,
]
