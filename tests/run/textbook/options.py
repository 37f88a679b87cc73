"""Models of an asset whose options have a closed form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

SPOT = 100
MARKET = """
[market]
strikes = [80, 95, 100, 110, 130]
maturities = [0.25, 1, 5]
"""


@dataclass(frozen=True)
class Smile:
    case: str
    implied_vol: Callable  # Of a maturity and a strike.


def black(forward, strike, deviation):
    """Undiscounted."""
    score = np.log(forward / strike) / deviation + deviation / 2
    return forward * stats.norm.cdf(score) - strike * stats.norm.cdf(score - deviation)


def of_calls(case, call):
    """Where the rate is zero."""

    def implied_vol(t, strike):
        price = call(t, strike)
        return optimize.brentq(lambda vol: black(SPOT, strike, vol * np.sqrt(t)) - price, 0.01, 2)

    return Smile(case, implied_vol)


def constant_elasticity():
    """Cox's model with the power 0.3, absorbed at zero."""
    case = """
    [model]
    state = ["S"]
    drift = [0]
    noise = [["0.3*100^0.7*S^0.3"]]
    [domain.S]
    lower = 0
    boundary = "absorbing"
    [initial]
    point = [100]
    """

    def call(t, strike):
        spot_score, strike_score = ((s / SPOT) ** 1.4 / (0.21**2 * t) for s in (SPOT, strike))
        above = stats.ncx2(2 + 1 / 0.7, spot_score).sf(strike_score)
        return SPOT * above - strike * stats.ncx2(1 / 0.7, strike_score).cdf(spot_score)

    return of_calls(case + MARKET + 'asset = "S"', call)


def displaced_diffusion():
    """Rubinstein's firm, whose price cannot fall below 30."""
    case = """
    [model]
    state = ["S"]
    drift = [0]
    noise = [["0.4*(S - 30)"]]
    [initial]
    point = [100]
    """
    return of_calls(case + MARKET + 'asset = "S"', lambda t, k: black(70, k - 30, 0.4 * np.sqrt(t)))


def merton_with_vasicek_rates():
    """The smile is flat, at the volatility of the forward price."""
    case = """
    [model]
    state = ["S", "r"]
    drift = ["r*S", "0.2*(0.04 - r)"]
    noise = [["0.2*S", 0], [0, 0.015]]
    correlation = [[1, 0.4], [0.4, 1]]
    [initial]
    point = [100, 0.03]
    """

    def implied_vol(t, strike):
        once, twice = -np.expm1(-0.2 * t) / 0.2, -np.expm1(-0.4 * t) / 0.4
        bond = 0.075**2 * (t - 2 * once + twice) + 2 * 0.4 * 0.2 * 0.075 * (t - once)
        return np.sqrt(0.2**2 + bond / t)

    return Smile(case + MARKET + 'asset = "S"\nshort_rate = "r"', implied_vol)


MODELS = [constant_elasticity, displaced_diffusion, merton_with_vasicek_rates]
