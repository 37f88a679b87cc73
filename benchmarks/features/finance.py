"""`price` and `calibrate` beside QuantLib and SciPy.

Closed forms and Fourier inversion serve one model each, and are the fastest way where they exist.
QuantLib's finite differences are the peer that is as general as the grid.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import QuantLib as ql
from harness import Bench, Comparison, Cost, Growth, Row, require
from numpy.typing import NDArray
from scipy.optimize import least_squares

Values = NDArray[np.float64]
Option = tuple[int, float]  # Days to maturity, and the strike.

BASIS_POINT = 1e-4
SPOT = 250.0
TODAY = ql.Date(2, 1, 2025)
YEAR = ql.Actual365Fixed()
NAMES = ["v0", "kappa", "theta", "eta", "rho"]
TRUTH = [0.055, 2.2, 0.07, 0.8, -0.62]
START = [0.04, 1.0, 0.04, 0.4, -0.4]
MONTHS = [30, 61, 91, 182, 273, 365, 548, 730, 1095, 1825]

CEV = f"""
parameters = {{ sigma = 0.3, beta = 0.6 }}
model = {{ state = ["S"], drift = [0], noise = [["sigma*{SPOT}*(S/{SPOT})^beta"]] }}
initial.point = [{SPOT}]
market = {{ asset = "S", quotes = "quotes.csv", rate = 0 }}
calibration.parameters = ["sigma", "beta"]
"""


def heston_case(values: Sequence[float], factor: str = "1") -> str:
    parameters = ", ".join(f"{name} = {value}" for name, value in zip(NAMES, values, strict=True))
    return f"""
    parameters = {{ {parameters} }}
    initial.point = ["log({SPOT})", "v0"]
    market = {{ asset = "exp(x)", quotes = "quotes.csv", rate = 0 }}
    [model]
    state = ["x", "v"]
    drift = ["-{factor}^2*v/2", "kappa*(theta - v)"]
    noise = [["{factor}*sqrt(v)", 0], [0, "eta*sqrt(v)"]]
    correlation = [[1, "rho"], ["rho", 1]]
    """


def surface(days: Sequence[int], strikes: int) -> list[Option]:
    """Strikes out to two standard deviations."""
    scores = np.linspace(-2.0, 1.5, strikes)
    return [(day, SPOT * math.exp(0.25 * z * math.sqrt(day / 365))) for day in days for z in scores]


def write_quotes(bench: Bench, options: list[Option], vols: Values) -> None:
    rows = [f"{day / 365},{strike},{vol}" for (day, strike), vol in zip(options, vols, strict=True)]
    (bench.folder / "quotes.csv").write_text("\n".join(["maturity,strike,implied_vol", *rows]))


def flat_curve() -> Any:
    return ql.YieldTermStructureHandle(ql.FlatForward(TODAY, 0.0, YEAR))


def heston_model(values: Sequence[float]) -> Any:
    spot = ql.QuoteHandle(ql.SimpleQuote(SPOT))
    return ql.HestonModel(ql.HestonProcess(flat_curve(), flat_curve(), spot, *values))


def vols_by(engine: Any, options: list[Option]) -> Values:
    vols = []
    for day, strike in options:
        kind = ql.Option.Call if strike > SPOT else ql.Option.Put
        payoff = ql.PlainVanillaPayoff(kind, strike)
        option = ql.VanillaOption(payoff, ql.EuropeanExercise(TODAY + day))
        option.setPricingEngine(engine)
        spread = ql.blackFormulaImpliedStdDev(kind, strike, SPOT, option.NPV(), 1, 0, 0.2, 1e-10)
        vols.append(spread / math.sqrt(day / 365))
    return np.array(vols)


def fourier_vols(values: Sequence[float], options: list[Option]) -> Values:
    return vols_by(ql.AnalyticHestonEngine(heston_model(values)), options)


def cev_vols(values: Sequence[float], options: list[Option]) -> Values:
    sigma, beta = values
    engine = ql.AnalyticCEVEngine(SPOT, sigma * SPOT ** (1 - beta), beta, flat_curve())
    return vols_by(engine, options)


def check(name: str, vols: Values, exact: Values, basis_points: float) -> None:
    worst = np.abs(vols - exact).max() / BASIS_POINT
    require(worst < basis_points, f"{name} errs by {worst:.3g} bp")


def price(bench: Bench, case: str, options: list[Option], exact: Values) -> Cost:
    write_quotes(bench, options, exact)
    run = bench.run("price", case)
    check("price", run["price/grid/implied_vol"], exact, 0.1)
    return run.cost


def prices(bench: Bench) -> Iterator[Row]:
    options = surface([365], 9)
    exact = cev_vols([0.3, 0.6], options)
    ours = price(bench, CEV, options, exact)

    def cev_differences() -> None:
        engine = ql.FdCEVVanillaEngine(SPOT, 0.3 * SPOT**0.4, 0.6, flat_curve(), 100, 800)
        check("FdCEVVanillaEngine", vols_by(engine, options), exact, 1.0)

    name = "QuantLib, finite differences to 1 bp"
    yield Comparison("price, CEV", "small", ours, name, bench.time(cev_differences))

    options = surface(MONTHS, 20)
    exact = fourier_vols(TRUTH, options)
    ours = price(bench, heston_case(TRUTH), options, exact)
    seconds = bench.time(lambda: fourier_vols(TRUTH, options))
    yield Comparison("price, Heston", "large", ours, "QuantLib, Fourier", seconds)

    def heston_differences() -> None:
        """One solve serves all the strikes of a maturity. One maturity is timed for all."""
        engine = ql.FdHestonVanillaEngine(heston_model(TRUTH), 50, 200, 50)
        check("FdHestonVanillaEngine", vols_by(engine, options[110:111]), exact[110:111], 5.0)

    name = "QuantLib, finite differences to 5 bp"
    seconds = len(MONTHS) * bench.time(heston_differences)
    yield Comparison("price, Heston", "large", ours, name, seconds)

    for quantity, more in [
        ("strikes, from 20", surface(MONTHS, 200)),
        ("maturities, from 10", surface(np.linspace(30, 1825, 100).astype(int).tolist(), 20)),
    ]:
        tenfold = price(bench, heston_case(TRUTH), more, fourier_vols(TRUTH, more))
        yield Growth("price", quantity, ours, tenfold)

    mild, options = [0.05, 2.0, 0.06, 0.35, -0.5], surface([182, 365], 20)
    exact = fourier_vols(mild, options)
    write_quotes(bench, options, exact)
    run = bench.run("price", heston_case(mild), "family.degree=10", 'market.methods=["projection"]')
    check("the projection", run["price/tamed_10/implied_vol"], exact, 2.0)
    seconds = bench.time(lambda: fourier_vols(mild, options))
    yield Comparison("price, projection", "small", run.cost, "QuantLib, Fourier", seconds)


def noisy(vols: Values) -> Values:
    return vols + 20 * BASIS_POINT * np.random.default_rng(5).standard_normal(vols.size)


def fit_heston(options: list[Option], vols: Values) -> list[float]:
    model = heston_model(START)
    engine = ql.AnalyticHestonEngine(model)
    helpers = []
    for (day, strike), vol in zip(options, vols, strict=True):
        market = (SPOT, strike, ql.QuoteHandle(ql.SimpleQuote(vol)), flat_curve(), flat_curve())
        error = ql.BlackCalibrationHelper.ImpliedVolError
        helpers.append(
            ql.HestonModelHelper(ql.Period(day, ql.Days), ql.NullCalendar(), *market, error)
        )
        helpers[-1].setPricingEngine(engine)
    model.calibrate(helpers, ql.LevenbergMarquardt(), ql.EndCriteria(400, 40, 1e-8, 1e-8, 1e-8))
    return [model.v0(), model.kappa(), model.theta(), model.sigma(), model.rho()]


def calibrate_heston(bench: Bench, strikes: int) -> tuple[Cost, float]:
    options = surface(MONTHS, strikes)
    vols = noisy(fourier_vols(TRUTH, options))
    write_quotes(bench, options, vols)
    run = bench.run("calibrate", heston_case(START), f"calibration.parameters={NAMES}")
    fits = []
    seconds = bench.time(lambda: fits.append(fit_heston(options, vols)))
    check("calibrate", run["calibration/implied_vol"], fourier_vols(fits[0], options), 0.5)
    return run.cost, seconds


def calibrations(bench: Bench) -> Iterator[Row]:
    options = surface([182, 365], 7)
    vols = noisy(cev_vols([0.24, 0.35], options))
    write_quotes(bench, options, vols)
    run = bench.run("calibrate", CEV)

    def fit_cev() -> None:
        fit = least_squares(
            lambda values: cev_vols(values, options) - vols, [0.3, 0.6], diff_step=1e-4
        )
        check("calibrate", run["calibration/implied_vol"], vols + fit.fun, 0.5)

    name = "SciPy on QuantLib's closed form"
    yield Comparison("calibrate, CEV", "small", run.cost, name, bench.time(fit_cev))

    usual, seconds = calibrate_heston(bench, 10)
    yield Comparison("calibrate, Heston", "large", usual, "QuantLib, Fourier", seconds)
    yield Growth("calibrate", "quotes, from 100", usual, calibrate_heston(bench, 100)[0])


def leverage(bench: Bench) -> Comparison:
    """The quotes come from one Heston model, and the leverage makes up for another."""
    weaker, options = [0.05, 1.5, 0.06, 0.5, -0.5], surface([91, 182, 365, 730], 9)
    exact = fourier_vols(TRUTH, options)
    write_quotes(bench, options, exact)
    (bench.folder / "flat.csv").write_text("t,x,L\n0,0,1\n")
    table = 'inputs.L={ file = "flat.csv", axes = ["t", "x"], column = "L" }'
    run = bench.run("calibrate", heston_case(weaker, "L(t, x)"), table, "calibration.leverage=L")
    check("the leverage", run["calibration/implied_vol"], exact, 2.0)

    implied = ql.BlackVolTermStructureHandle(
        ql.HestonBlackVolSurface(ql.HestonModelHandle(heston_model(TRUTH)))
    )
    spot = ql.QuoteHandle(ql.SimpleQuote(SPOT))
    exact_local = ql.NoExceptLocalVolSurface(implied, flat_curve(), flat_curve(), spot, 0.3)
    # QuantLib is given the local volatility as a table, and is not charged for finding it.
    times = (2.0 * np.linspace(0.07, 1.0, 20) ** 2).tolist()
    levels = (SPOT * np.exp(0.1 * np.sinh(np.linspace(-3.5, 2.7, 40)))).tolist()
    values = [[exact_local.localVol(t, level, True) for t in times] for level in levels]
    local = ql.FixedLocalVolSurface(TODAY, times, levels, ql.Matrix(values), YEAR)
    local.enableExtrapolation()
    settings = ql.HestonSLVFokkerPlanckFdmParams(
        *(201, 101, 500, 50, 2.0, 0, 2, 0.1, 1e-4, 10000, 1e-5, 1e-5, 2.5e-6, 1.0, 0.1, 0.9, 1e-5),
        ql.FdmHestonGreensFct.Gaussian,
        ql.FdmSquareRootFwdOp.Log,
        ql.FdmSchemeDesc.ModifiedCraigSneyd(),
    )
    model, fits = heston_model(weaker), []

    def fit() -> None:
        fits.append(ql.HestonSLVFDMModel(local, model, TODAY + 730, settings).leverageFunction())

    seconds = bench.time(fit)
    engine = ql.FdHestonVanillaEngine(
        model, 50, 200, 50, 0, ql.FdmSchemeDesc.Hundsdorfer(), fits[0]
    )
    check("HestonSLVFDMModel", vols_by(engine, options[20:25:2]), exact[20:25:2], 20.0)
    name = "QuantLib, HestonSLVFDMModel to 20 bp"
    return Comparison("calibrate, leverage", "large", run.cost, name, seconds)


def measure(bench: Bench) -> Iterator[Row]:
    ql.Settings.instance().evaluationDate = TODAY
    yield from prices(bench)
    yield from calibrations(bench)
    yield leverage(bench)
