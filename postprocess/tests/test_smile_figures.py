"""Draws the results of price and calibrate."""

import h5py
import numpy as np
from results import compute
from test_plot import figure_of, line, panels


def test_prices_show_the_smile_and_the_error_of_each_member(tmp_path):
    path = compute(tmp_path, "price", "heston", "family.degree=[2,4]")
    figure = figure_of(path)
    with h5py.File(path) as file:
        vols = {name: file[f"price/{name}/implied_vol"][()] for name in ("grid", "tamed_4")}
    smile = line(panels(figure, "Implied volatility")[0], "1")
    np.testing.assert_allclose(smile[:, 1], 100 * vols["grid"])
    worst = 1e4 * np.abs(vols["tamed_4"] - vols["grid"]).max()
    np.testing.assert_allclose(line(panels(figure, "Worst error")[0], "tamed")[-1], [14, worst])


def test_a_calibration_shows_the_market_beside_the_model(tmp_path):
    path = compute(tmp_path, "calibrate", "heston_leverage", "grid.tolerance=1e-3")
    figure = figure_of(path)
    with h5py.File(path) as file:
        errors = file["calibration/error"][:8]
        leverage = file["calibration/leverage/value"][-1]
    misfit = line(panels(figure, "Model less market")[0], "0.25")
    np.testing.assert_allclose(misfit[:, 1], 1e4 * errors)
    np.testing.assert_array_equal(line(panels(figure, "Leverage")[0], "2")[:, 1], leverage)
