"""price and calibrate, from outside."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from program import INPUTS, overrides, result, run, values

DAX = Path(os.environ.get("FISHERFLOW_DATA", "absent")) / "dax_2002_07_05.csv"
HESTON = INPUTS / "heston_calibration.toml"

BLACK_SCHOLES = """
[parameters]
sigma = 0.3  # a guess
[model]
state = ["S"]
drift = ["(market_rate - market_dividend)*S"]
noise = [["sigma*S"]]
[initial]
point = [100]
[market]
asset = "S"
quotes = "quotes.csv"
[calibration]
parameters = ["sigma"]
"""
HEADER = "maturity,strike,rate,implied_vol\n1,100,0.025,0.2\n"


def case_with(folder, quotes):
    (folder / "quotes.csv").write_text(quotes, newline="")
    (folder / "case.toml").write_text(BLACK_SCHOLES)
    return folder / "case.toml"


@pytest.mark.parametrize(
    ("quotes", "message"),
    [
        (HEADER + "1,110,0.025,-0.2\n", r"quotes.csv:3: .*not positive"),
        (HEADER + "1,110,0.025,20\n", r"quotes.csv:3: .*percentage"),
        (HEADER + "\n1.0,100,0.025,0.21\n", r"quotes.csv:4: a duplicate: line 2"),
        (HEADER + "1,110,0.03,0.2\n", r"quotes.csv:3: .*differs from 0.025"),
        (HEADER + "2,110,,0.2\n", r"quotes.csv:3: .*rate"),
        (HEADER + "0,110,0.025,0.2\n", r"quotes.csv:3: .*not after the start"),
        (HEADER + "1,,0.025,0.2\n", r"quotes.csv:3: .*strike"),
        (
            "maturity,strike,rate,call\n1,100,0,8\n1,80,0,19\n",
            r"quotes.csv:3: .*no implied volatility",
        ),
        (
            "maturity,strike,rate,price,type\n1,100,0,101,put\n",
            r"quotes.csv:2: .*no implied volatility",
        ),
        ("maturity,strike,rate,vol\n1,100,0,0.2\n", r"implied_vol"),
        ("maturity,strike,yield,implied_vol\n1,100,0.03,0.2\n", r"no column named 'rate'"),
    ],
)
def test_a_bad_quote_is_named_by_its_line(tmp_path, quotes, message):
    done = run(tmp_path, "calibrate", case_with(tmp_path, quotes))
    assert done.status == 2
    assert len(done.messages) == 1
    assert re.search(message, done.messages[0])


@pytest.mark.parametrize(
    ("quotes", "assignments"),
    [
        (
            "\ufeffQuotes\r\n\r\nStrike;Implied_Vol;Maturity\r\n100;0,2;1\r\n90;NA;1\r\n",
            ["market.rate=0"],
        ),
        ("maturity,strike,rate,call\n1,100,0.025,9.162911\n", []),
        ("maturity,strike,price,type\n1,100,6.693902,P\n", ["market.rate=0.025"]),
        ("maturity,strike,implied_vol,weight\n1,100,0.2,2\n1,90,0.5,0\n", ["market.rate=0"]),
        (
            "maturity,strike,rate,put\n2025-01-01T06:00,100,0.025,6.693902\n",
            ["time.start=2024-01-02", "time.unit=year"],
        ),
    ],
)
def test_each_form_of_quote_gives_the_same_volatility(tmp_path, quotes, assignments):
    tree = result(tmp_path, "calibrate", case_with(tmp_path, quotes), *assignments)
    assert values(tree, "calibration/parameters/sigma") == pytest.approx(0.2, abs=1e-5)


def test_prices_keep_the_order_of_the_quotes(tmp_path):
    case = case_with(tmp_path, "maturity,strike\n2,90\n0.01,101\n2,80\n1,100\n")
    tree = result(tmp_path, "price", case, "market.rate=0.025", "parameters.sigma=0.2")
    assert list(values(tree, "price/grid/strike")) == [90, 101, 80, 100]
    assert values(tree, "price/grid/call")[3] == pytest.approx(9.162911, abs=4e-4)
    assert values(tree, "price/grid/implied_vol") == pytest.approx(0.2, abs=1e-5)
    mass = np.trapezoid(values(tree, "price/grid/density"), values(tree, "price/grid/asset"))
    assert mass == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("command", ["price", "calibrate"])
def test_a_wrong_drift_is_refused(tmp_path, command):
    done = run(tmp_path, command, case_with(tmp_path, HEADER), '--set=model.drift=["0.03*S"]')
    assert done.status == 2
    assert "forward is 103.04" in done.messages[0]
    assert "market's is 102.53" in done.messages[0]


def test_the_fitted_case_runs_from_elsewhere_and_keeps_its_comments(tmp_path):
    case = case_with(tmp_path, HEADER)
    (tmp_path / "out").mkdir()
    assert run(tmp_path, "calibrate", "case.toml", "-o", "out/fit.h5").status == 0
    fitted = tmp_path / "out/fit.fitted.toml"
    assert "# a guess" in fitted.read_text()
    tree = result(tmp_path, "price", fitted)
    assert values(tree, "price/grid/implied_vol") == pytest.approx(0.2, abs=2e-5)

    (tmp_path / "out/fit.h5").unlink()
    again = run(tmp_path, "calibrate", case, "-o", "out/fit.h5")
    assert again.status == 2
    assert "fit.fitted.toml: exists" in again.messages[0]


def test_a_calibration_that_stops_short_keeps_its_best_point(tmp_path):
    tree = result(tmp_path, "calibrate", HESTON, "calibration.iterations=1", status=3)
    assert "stopped short" in tree["calibration"].attrs["status"]
    assert values(tree, "calibration/parameters/v0") != 0.1
    errors = values(tree, "calibration/error")
    assert values(tree, "calibration/sse") == pytest.approx(np.sum((100 * errors) ** 2))
    assert (tmp_path / "result.fitted.toml").exists()


def test_the_written_leverage_reprices_the_surface(tmp_path):
    loose = "grid.tolerance=5e-5"
    case = INPUTS / "heston_leverage.toml"
    assert run(tmp_path, "calibrate", case, "-o", "fit.h5", *overrides(loose)).status == 0
    tree = result(tmp_path, "price", tmp_path / "fit.fitted.toml", "grid.tolerance=2e-5")
    market = values(tree, "price/market_vol")
    assert values(tree, "price/grid/implied_vol") == pytest.approx(market, abs=2e-4)


@pytest.mark.skipif(not DAX.exists(), reason="FISHERFLOW_DATA does not hold the DAX surface")
def test_the_dax_surface_gives_quantlibs_parameters(tmp_path):
    quotes = f"market.quotes={DAX.resolve()}"
    tree = result(tmp_path, "calibrate", HESTON, quotes, "parameters.spot=4468.17")
    assert values(tree, "calibration/sse") == pytest.approx(181.5, abs=0.2)
    known = {"v0": 0.19122, "kappa": 15.562, "theta": 0.074587, "eta": 3.2952, "rho": -0.51202}
    for name, value in known.items():
        assert values(tree, f"calibration/parameters/{name}") == pytest.approx(value, rel=0.01)


def test_a_search_gets_round_a_correlation_of_minus_one(tmp_path):
    case = INPUTS / "heston_calibration.toml"
    start = ["parameters.eta=0.04", "parameters.rho=0.6", "parameters.v0=0.02"]
    found = values(
        result(tmp_path, "calibrate", case, *start, "calibration.bounds={}"), "calibration/sse"
    )
    assert found == pytest.approx(
        values(result(tmp_path, "calibrate", case), "calibration/sse"), rel=1e-3
    )
