"""Plasmas and astrophysics."""

import numpy as np
from scipy import stats

from .known import Known, of_law, of_linear, square_root_law


def pitch_angle_scattering():
    """Lorentz's collision operator, whose modes are Legendre's polynomials."""
    case = """
    [parameters]
    nu = 4e4
    [model]
    state = ["mu"]
    drift = ["-nu*mu"]
    noise = [["sqrt(nu*(1 - mu^2))"]]
    [initial]
    point = [0.9]
    [time]
    end = 5e-5
    """
    orders = np.arange(80)
    at_start = np.polynomial.legendre.legvander(0.9, orders[-1])[0]

    def density(t, mu):
        decay = np.exp(-2e4 * orders * (orders + 1) * t)
        return np.polynomial.legendre.legval(mu, (orders + 0.5) * at_start * decay)

    return Known(case, density, mean=lambda t: 0.9 * np.exp(-4e4 * t))


def slowing_down():
    """The speed of a fast electron under Lenard-Bernstein collisions, in SI units."""
    case = """
    [parameters]
    nu = 2e5
    vt = 1.3e6
    [model]
    state = ["v"]
    drift = ["-nu*v + 2*nu*vt^2/v"]
    noise = [["vt*sqrt(2*nu)"]]
    [domain.v]
    lower = 0
    boundary = "reflecting"
    [initial]
    point = [1e7]
    [time]
    end = 3e-5
    [expectations]
    energy_eV = "9.109e-31*v^2/(2*1.602e-19)"
    """

    def square(t):
        return square_root_law(4e5, 3 * 1.3e6**2, 2 * 1.3e6 * np.sqrt(4e5), 1e14, t)

    return Known(
        case,
        density=lambda t, v: 2 * v * square(t).pdf(v**2),
        expectations={"energy_eV": lambda t: 9.109e-31 * square(t).mean() / (2 * 1.602e-19)},
    )


def kompaneets():
    """Soft photons that hot electrons scatter end in Wien's spectrum."""
    case = """
    [model]
    state = ["x"]
    drift = ["x*(4 - x)"]
    noise = [["sqrt(2)*x"]]
    [initial]
    point = [1e-3]
    [time]
    end = inf
    """
    return of_law(case, lambda t: stats.gamma(3))


def fermi_acceleration():
    """Of second order, on hard spheres. The momentum spreads over decades."""
    case = """
    [parameters]
    D = 1e-7
    [model]
    state = ["p"]
    drift = ["4*D*p"]
    noise = [["sqrt(2*D)*p"]]
    [initial]
    point = [1e6]
    [time]
    end = 1e7
    """
    return of_law(case, lambda t: stats.lognorm(np.sqrt(2e-7 * t), scale=1e6 * np.exp(3e-7 * t)))


def gyration():
    """An ion's velocity across a magnetic field, with weak collisions."""
    case = """
    [parameters]
    omega = 1e7
    nu = 5e5
    [model]
    state = ["vx", "vy"]
    drift = ["omega*vy - nu*vx", "-omega*vx - nu*vy"]
    noise = [["1e4*sqrt(2*nu)", 0], [0, "1e4*sqrt(2*nu)"]]
    [initial]
    point = [3e4, 0]
    [time]
    end = 4e-6
    """
    return of_linear(case, [0, 0], [[-5e5, 1e7], [-1e7, -5e5]], 1e14 * np.eye(2), [3e4, 0])


MODELS = [pitch_angle_scattering, slowing_down, kompaneets, fermi_acceleration, gyration]
