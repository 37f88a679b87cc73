"""Draws the results of filter and ensemble."""

import h5py
import numpy as np
from results import INPUTS, compute
from test_plot import figure_of, line, panels


def test_the_band_lies_over_the_data_and_goes_on_as_a_forecast(tmp_path):
    path = compute(tmp_path, "filter", "river_level", "time.end=2020")
    sensor, state = figure_of(path).axes
    data = np.loadtxt(INPUTS / "river_level.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(line(sensor, "data"), data)
    with h5py.File(path) as file:
        member = file["filter/tamed_8"]
        np.testing.assert_array_equal(line(state, "smoothed")[:, 1], member["smoothed/mean"][:, 0])
        band, forecast = (shape.get_paths()[0].vertices for shape in state.collections)
        assert band[:, 1].max() == member["quantiles"][()].max()
    assert forecast[:, 0].max() == 2020


def test_a_continuous_sensor_is_drawn_as_rates(tmp_path):
    rows = "".join(f"{k / 100},{0.03 if k != 50 else ''}\n" for k in range(1, 141))
    (tmp_path / "steady.csv").write_text("t,dy\n" + rows)
    settings = [f"observation.file={tmp_path / 'steady.csv'}", "filter.methods=ukf"]
    sensor = figure_of(compute(tmp_path, "filter", "cubic_sensor", *settings)).axes[0]
    np.testing.assert_allclose(line(sensor, "data, as rates")[:, 1], 3.0)


def test_bearings_are_drawn_without_jumps(tmp_path):
    sensor = figure_of(compute(tmp_path, "filter", "bearings", "filter.methods=ukf")).axes[0]
    assert np.abs(np.diff(line(sensor, "data")[:, 1])).max() < 0.5


def test_an_ensemble_shows_error_against_cost_and_degree(tmp_path):
    path = compute(tmp_path, "ensemble", "cubic_sensor", "ensemble.paths=8")
    figure = figure_of(path)
    with h5py.File(path) as file:
        errors, distances = file["ensemble/mean_error"][:3], file["ensemble/median_hellinger"][:3]
        costs = [1e6 * file[f"ensemble/tamed_{n}"].attrs["seconds_per_step"] for n in (4, 6, 8)]
    by_cost = panels(figure, "Error of the mean")[0].lines[0].get_xydata()
    by_degree = panels(figure, "Median Hellinger")[0].lines[0].get_xydata()
    np.testing.assert_array_equal(by_cost, np.column_stack([costs, errors]))
    np.testing.assert_array_equal(by_degree, np.column_stack([[4, 6, 8], distances]))


def test_an_ensemble_with_no_reference_or_with_one_path_is_drawn(tmp_path):
    bare = compute(tmp_path, "ensemble", "benes", "ensemble.paths=8", "filter.methods=ukf")
    assert panels(figure_of(bare), "RMSE")
    one = compute(tmp_path, "ensemble", "sharp_sensor", "ensemble.paths=1", "ensemble.first_path=7")
    assert len(line(panels(figure_of(one), "State x on path 7")[0], "simulated state")) == 10
