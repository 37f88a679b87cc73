"""Densities that the package evaluates are those that the program integrated."""

import numpy as np
import pytest
import xarray as xr
from results import compute

import fisherflow
from fisherflow.families.formula import evaluate

WALLS = "domain.x={lower=-1.5,upper=1.5,boundary=['reflecting','absorbing']}"
POSITIVE = ["domain.x={lower=0,boundary='reflecting'}", "initial={point=[0.5]}"]
FAR = ["model.drift=['-(x - 1000)^3']", "initial.mean=[1000.3]", "time.end=0.5"]
SQUARE_ROOT = ["model.drift=['1 - x']", "model.noise=[['0.9*sqrt(x)']]", "initial={point=[0.4]}"]


def assert_matches_sketches(member, tolerance=1e-10):
    states = list(member["state"].values)
    for k, time in enumerate(member["sketch_time"].values):
        points = dict(zip(states, member["sketch_axes"].values[k], strict=True))
        found = fisherflow.density(member, points, time)
        sketch = member["sketch_density"].values[k]
        np.testing.assert_allclose(found, sketch, rtol=1e-7, atol=tolerance * sketch.max())
    assert k > 0


@pytest.mark.parametrize(
    ("case", "assignments"),
    [
        ("double_well", []),
        ("double_well", [WALLS]),
        ("double_well", POSITIVE),
        ("double_well", [*POSITIVE, "model.drift=['0.1*x']", "model.noise=[['0.3*x']]"]),
        ("first_passage", []),
        ("phase_diffusion", []),
        ("heat", []),
        ("heat", ["domain.x={lower=-3,upper=3,boundary='reflecting'}"]),
        ("heston", []),
        ("heston_feller_violated", []),
        ("double_well", [*POSITIVE, "model.drift=['0.5 - 2.5*x']", "model.noise=[['2*sqrt(x)']]"]),
    ],
)
def test_a_tamed_member_matches_the_program(tmp_path, case, assignments):
    path = compute(tmp_path, "project", case, "family.degree=4", "time.outputs=2", *assignments)
    with fisherflow.open(path) as tree:
        assert_matches_sketches(tree["projection/tamed_4"])


@pytest.mark.parametrize(
    ("case", "assignments"),
    [
        ("double_well", ["family={kind='polynomial',degree=4}"]),
        (
            "double_well",
            ["family={kind='custom',statistics=['x','cos(x)'],degree=2,background='exp(-x^4)'}"],
        ),
        ("double_well", ["family={kind='eigenfunctions',degree=3}"]),
        ("double_well", [WALLS, "family={kind='polynomial',degree=4}"]),
        ("double_well", [*SQUARE_ROOT, "family={kind='eigenfunctions',degree=2}"]),
        ("double_well", [*FAR, "family={kind='polynomial',degree=4}"]),
        ("mixture", []),
        ("pearson", []),
    ],
)
def test_other_kinds_match_the_program(tmp_path, case, assignments):
    with fisherflow.open(
        compute(tmp_path, "project", case, "time.outputs=2", *assignments)
    ) as tree:
        for member in tree["projection"].children.values():
            assert_matches_sketches(member, 1e-5)


def test_a_member_of_three_states_has_its_mass_and_mean(tmp_path):
    path = compute(tmp_path, "project", "rotated_wells", "family.degree=4", "time.outputs=1")
    with fisherflow.open(path) as tree:
        member = tree["projection/tamed_4"]
        states = list(member["state"].values)
        masses = 0.2**3 * fisherflow.density(
            member, dict.fromkeys(states, np.linspace(-4, 4, 41)), 1
        )
        assert masses.sum().item() == pytest.approx(1, abs=1e-4)
        assert (masses * masses[states[1]]).sum().item() == pytest.approx(
            member["mean"].values[-1, 1], abs=1e-4
        )


@pytest.fixture(scope="module")
def gaussian(tmp_path_factory):
    path = compute(
        tmp_path_factory.mktemp("ou"), "project", "ornstein_uhlenbeck", "family.degree=4"
    )
    with fisherflow.open(path) as tree:
        yield tree["projection/tamed_4"]


def test_scattered_points_give_the_exact_gaussian(gaussian):
    states = list(gaussian["state"].values)
    x = np.random.default_rng(1).normal(size=(2, 50))
    points = {name: xr.DataArray(row, dims="point") for name, row in zip(states, x, strict=True)}
    found = fisherflow.density(gaussian, points)
    assert found.dims == ("time", "point")
    covariance = gaussian["covariance"].values[-1]
    shift = x.T - gaussian["mean"].values[-1]
    exact = np.exp(-0.5 * np.sum(shift @ np.linalg.inv(covariance) * shift, axis=1))
    exact /= 2 * np.pi * np.sqrt(np.linalg.det(covariance))
    np.testing.assert_allclose(found[-1], exact, atol=1e-6)


def test_far_points_are_zero_and_wrong_questions_are_refused(gaussian):
    first, second = gaussian["state"].values
    end = gaussian["time"].values[-1]
    found = fisherflow.density(gaussian, {first: [-np.inf, 1e300, np.nan], second: 0}, end)
    np.testing.assert_array_equal(found, [0, 0, np.nan])
    with pytest.raises(fisherflow.ResultError, match="not among the times"):
        fisherflow.density(gaussian, {first: 0, second: 0}, 0.987 * end)
    with pytest.raises(fisherflow.ResultError, match="give points for"):
        fisherflow.density(gaussian, {first: 0})


def test_formulas_follow_the_rules_of_case_files():
    variables = {"lambda": np.array([3.0]), "µ′": np.array([2.0])}
    assert evaluate("µ′*2e1", variables) == 40
    assert evaluate("-lambda^2 + 2^3^2 + 1.5e-1*step(0)", variables) == pytest.approx(503.15)
    with pytest.raises(fisherflow.ResultError):
        evaluate("open(lambda)", variables)


def test_every_function_of_a_case_can_be_evaluated(tmp_path):
    names = "exp expm1 log log1p log2 log10 sqrt sin cos tan cot tanh coth sinh cosh sech".split()
    names += "asin acos atan asinh atanh erf lgamma abs sign step floor".split()
    terms = [f"{name}(0.5 + tanh(x)/4)" for name in names]
    terms += ["acosh(2 + x^2)", "atan2(x, 2)", "mod(tanh(x) + 2, 5)", "min(2, max(-2, tanh(x)))"]
    terms += ["exp(x)/(1 + exp(x))", "log(1 + exp(x))"]
    family = f"family={{kind='polynomial',degree=2,background='exp(({' + '.join(terms)})/20)'}}"
    with fisherflow.open(compute(tmp_path, "project", "double_well", family)) as tree:
        assert_matches_sketches(tree["projection/polynomial_2"])


def test_a_density_is_zero_beyond_its_wall(tmp_path):
    settings = [POSITIVE[0], "model.drift=['-x']", "family={kind='student'}"]
    with fisherflow.open(compute(tmp_path, "project", "double_well", *settings)) as tree:
        outside, inside = fisherflow.density(tree["projection/student_2"], {"x": [-0.1, 0.1]}, 2)
    assert outside == 0 < inside
