"""With no numerical setting, each method is right to its stated accuracy or ends with status 3."""

import numpy as np
import pytest
from program import result, values
from textbook import kinetics, mechanics, neurons, options, plasma, populations, rates, tracking

import fisherflow

DENSITY_FIELDS = kinetics, neurons, populations, plasma, mechanics, rates

GRID_TOLERANCE = 1e-6
PROJECTION_TOLERANCE = {1: 1e-4, 2: 1e-3}  # By the number of states.
# Moments and expectations are held to this many times the tolerance of the density, relatively.
MOMENT_FACTOR = 30
# A model has up to 140 sampled answers, each with a bias of up to half a standard error.
STANDARD_ERRORS = 4.5
FILTER_TOLERANCE = {1: 0.01, 2: 0.02, 3: 0.1, 4: 0.1}
VOLATILITY_TOLERANCE = 1e-5

# The models that the default family cannot follow, and what the program must say of each.
BEYOND_THE_PROJECTION = {
    kinetics.kramers_escape: "paths leave so rarely",
    mechanics.dry_friction: "meets the tolerance",
}


def each_model(*fields, but=()):
    models = [model for field in fields for model in field.MODELS if model not in but]
    return pytest.mark.parametrize("model", models, ids=lambda model: model.__name__)


def run_known(folder, command, known, status=0):
    (folder / "case.toml").write_text(known.case)
    return result(folder, command, folder / "case.toml", status=status)


def answers(known, group):
    """The known datasets after the start, as (path, index, exact value, scale of its error)."""
    for k, t in list(enumerate(values(group, "time")))[1:]:
        if known.mass:
            yield "mass", k, known.mass(t), 1
        if known.absorbed:
            yield "absorbed", k, known.absorbed(t), 1
        spread = np.sqrt(np.diag(values(group, "covariance")[k]))
        if known.mean:
            yield "mean", k, known.mean(t), MOMENT_FACTOR * spread
        if known.covariance:
            yield "covariance", k, known.covariance(t), MOMENT_FACTOR * np.outer(spread, spread)
        for name, exact in known.expectations.items():
            yield f"expectations/{name}", k, exact(t), MOMENT_FACTOR * abs(exact(t))


def assert_answers(known, group, tolerance):
    for path, k, exact, scale in answers(known, group):
        error = np.abs(values(group, path)[k] - exact) / scale
        assert np.all(error <= tolerance), f"{path}[{k}] errs by {error}"


def l1_errors(known, grid, density_at):
    """On the grid's nodes, at each output time after the start."""
    axes = [values(grid, f"axis_{name}") for name in values(grid, "state").astype(str)]
    mesh = np.meshgrid(*axes, indexing="ij")
    return [
        np.sum(values(grid, "weights") * np.abs(density_at(k, axes) - known.density(t, *mesh)))
        for k, t in enumerate(values(grid, "time"))
        if k > 0
    ]


@each_model(*DENSITY_FIELDS)
def test_solve(tmp_path, model):
    known = model()
    grid = run_known(tmp_path, "solve", known)["grid"]
    assert_answers(known, grid, GRID_TOLERANCE)
    if known.density:
        errors = l1_errors(known, grid, lambda k, axes: values(grid, "density")[k])
        assert np.max(errors) <= GRID_TOLERANCE
    if known.mean_exit_time:
        exact = pytest.approx(known.mean_exit_time, rel=MOMENT_FACTOR * GRID_TOLERANCE)
        assert values(grid, "mean_exit_time") == exact


@pytest.mark.parametrize("model", BEYOND_THE_PROJECTION, ids=lambda model: model.__name__)
def test_project_names_what_it_cannot_follow(tmp_path, model):
    tree = run_known(tmp_path, "project", model(), status=3)
    assert BEYOND_THE_PROJECTION[model] in tree.attrs["status"]


@each_model(*DENSITY_FIELDS, but=BEYOND_THE_PROJECTION)
def test_project(tmp_path, model):
    known = model()
    (member,) = run_known(tmp_path, "project", known)["projection"].children.values()
    tolerance = PROJECTION_TOLERANCE[member.sizes["state"]]
    assert_answers(known, member, tolerance)
    if known.density:
        grid = run_known(tmp_path, "solve", known)["grid"]
        names, times = values(grid, "state").astype(str), values(grid, "time")

        def density_at(k, axes):
            return fisherflow.density(member, dict(zip(names, axes, strict=True)), times[k]).values

        assert np.max(l1_errors(known, grid, density_at)) <= tolerance


@each_model(*DENSITY_FIELDS)
def test_sample(tmp_path, model):
    known = model()
    if "end = inf" in known.case:
        pytest.skip("paths need a finite end")
    paths = run_known(tmp_path, "sample", known)["sample"]
    for path, k, exact, _ in answers(known, paths):
        # An event that no path sees has no standard error.
        unseen = 1 / paths.attrs["paths"] if path == "mass" else 0
        noise = values(paths, f"standard_error/{path}")[k] + unseen
        assert np.all(np.abs(values(paths, path)[k] - exact) <= STANDARD_ERRORS * noise), (path, k)
    if known.mean_exit_time and not np.isnan(found := values(paths, "mean_exit_time")):
        noise = values(paths, "standard_error/mean_exit_time")
        assert abs(found - known.mean_exit_time) <= STANDARD_ERRORS * noise


@each_model(tracking)
def test_filter(tmp_path, model):
    known = model()
    channels = known.data.shape[1]
    header = "t,y" if channels == 1 else "t," + ",".join(f"y{k + 1}" for k in range(channels))
    table = np.column_stack([known.times, known.data])
    np.savetxt(tmp_path / "data.csv", table, delimiter=",", header=header, comments="")
    (found,) = run_known(tmp_path, "filter", known)["filter"].children.values()
    tolerance = FILTER_TOLERANCE[found.sizes["state"]]
    deviation = np.sqrt(np.diagonal(values(found, "covariance"), axis1=1, axis2=2))
    assert np.max(np.abs(values(found, "mean") - known.mean) / known.deviation) <= tolerance
    assert np.max(np.abs(deviation / known.deviation - 1)) <= tolerance
    allowed = tolerance * (1 + np.arange(1, len(known.times) + 1) / 100)
    assert np.max(np.abs(values(found, "log_likelihood") - known.log_likelihood) / allowed) <= 1


@each_model(options)
def test_price(tmp_path, model):
    known = model()
    grid = run_known(tmp_path, "price", known)["price/grid"]
    exact = list(map(known.implied_vol, values(grid, "maturity"), values(grid, "strike")))
    assert values(grid, "implied_vol") == pytest.approx(exact, abs=VOLATILITY_TOLERANCE)
