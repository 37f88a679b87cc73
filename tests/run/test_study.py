"""The study command on each kind of model, and when a part of it fails."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from program import DOUBLE_WELL, INPUTS, result, run, values

UNIT = "domain.x = {lower = 0, upper = 1, boundary = %s}\n"
BETWEEN_WALLS = UNIT % '"reflecting"'


def one_state(drift: str, noise: str, initial: str, end: str, more: str = "") -> str:
    return (
        f'model = {{state = ["x"], drift = ["{drift}"], noise = [["{noise}"]]}}\n'
        f"initial = {{{initial}}}\ntime = {{end = {end}}}\n{more}"
    )


def two_states(drift: str, noise: str, initial: str, end: str, more: str = "") -> str:
    return (
        f'model = {{state = ["x", "y"], drift = {drift}, noise = {noise}}}\n'
        f"initial = {{{initial}}}\ntime = {{end = {end}}}\n{more}"
    )


BUMP = "mean = [0.5], covariance = [[0.01]]"
BUMP_2 = "mean = [0.5, 0.5], covariance = [[0.01, 0], [0, 0.01]]"

# The case; a dataset and its exact first entry at the end; the most KL that degree 8 may have.
KINDS = {
    "walls": (one_state("1", "sqrt(0.2)", BUMP, "10", BETWEEN_WALLS), "mean", 0.9000454, 1e-8),
    "one_wall": (
        one_state("0", "1", "point = [0]", "2", 'domain.x = {lower = 0, boundary = "reflecting"}'),
        "mean",
        np.sqrt(4 / np.pi),
        1e-6,
    ),
    "absorbing": ((INPUTS / "first_passage.toml").read_text(), "mass", 0.0436175, 1e-6),
    "one_absorbing": (
        one_state("0", "1", "point = [1]", "1", 'domain.x = {lower = 0, boundary = "absorbing"}'),
        "mass",
        0.6826895,
        1e-5,
    ),
    "mixed_walls": (
        one_state("0", "1", 'density = "cos(pi*x/2)"', "1", UNIT % '["reflecting", "absorbing"]'),
        "mass",
        np.exp(-(np.pi**2) / 8),
        1e-7,
    ),
    "circle": (
        one_state("1", "0.2", "point = [0]", "1", UNIT % '"periodic"')
        + 'expectations.c = "cos(2*pi*x)"',
        "expectations/c",
        np.exp(-0.08 * np.pi**2),
        1e-4,
    ),
    "time_dependent": (one_state("sin(t)", "0.4", BUMP, "3"), "mean", 1.5 - np.cos(3), 1e-8),
    "jump_in_time": (one_state("step(t - 0.33)", "0.4", BUMP, "1"), "mean", 1.17, 1e-8),
    "stiff": (one_state("-50*x", "sqrt(0.02)", BUMP, "1"), "covariance", 2e-4, 1e-8),
    # In the long run, either half is the normal law of variance 1/2 beyond 1.
    "kinked_drift": (one_state("-x - sign(x)", "1", BUMP, "10"), "covariance", 0.1805162, 2e-3),
    "laplace": (one_state("-sign(x)", "1", BUMP, "100"), "covariance", 0.5, 1e-2),
    "stationary": (one_state("-x^3", "sqrt(2)", BUMP, "inf"), "covariance", 0.6759782, 1e-4),
    "stationary_walls": (
        one_state("1", "sqrt(0.2)", BUMP, "inf", BETWEEN_WALLS),
        "mean",
        0.9000454,
        1e-8,
    ),
    "both_edges": (
        one_state("3*(0.4 - x)", "sqrt(x*(1 - x))", "point = [0.7]", "1", BETWEEN_WALLS),
        "mean",
        0.4 + 0.3 * np.exp(-3),
        1e-4,
    ),
    "one_noise": (
        two_states('["-x - y", "x"]', '[["sqrt(2)"], [0]]', BUMP_2, "inf"),
        "covariance",
        1.0,
        1e-8,
    ),
    "channel": (
        two_states('[1, "-y"]', '[["sqrt(0.2)", 0], [0, 0.3]]', BUMP_2, "4", BETWEEN_WALLS),
        "mean",
        0.9000454,
        1e-6,
    ),
    "cylinder": (
        two_states('[0, "sin(2*pi*x) - y"]', "[[0.3, 0], [0, 0.5]]", BUMP_2, "1")
        + UNIT % '"periodic"'
        + 'expectations.c = "cos(2*pi*x)"',
        "expectations/c",
        -np.exp(-0.2 * np.pi**2),
        1e-4,
    ),
}


def assert_consistent(tree: xr.DataTree) -> None:
    """Inequalities that hold between any two densities, up to the floor."""
    kl, best, floor, hellinger, outside = (
        values(tree, f"study/{name}")[:, 1:]
        for name in ("kl", "best_kl", "kl_floor", "hellinger", "outside_mass")
    )
    assert np.all((best >= 0) & (best <= kl))
    assert np.all(2 * hellinger**2 <= kl + outside + floor)
    np.testing.assert_array_equal(values(tree, "study/hidden")[:, 1:], floor >= kl / 3)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_is_studied(tmp_path: Path, kind: str) -> None:
    text, name, exact, most_kl = KINDS[kind]
    case = tmp_path / "case.toml"
    case.write_text(text)
    tree = result(tmp_path, "study", case, "family.degree=[4, 8]")
    assert_consistent(tree)
    assert values(tree, "study/kl")[-1, -1] < most_kl
    for method, error in (("grid", 2e-5), ("projection/tamed_8", np.sqrt(most_kl))):
        found = values(tree, f"{method}/{name}")[-1].flat[0]
        assert found == pytest.approx(exact, rel=error), method


def test_errors_are_the_differences_of_the_groups(tmp_path: Path) -> None:
    tree = result(
        tmp_path, "study", DOUBLE_WELL, "family.degree=[2, 4]", 'expectations.member="x^4"'
    )
    for error, name in (
        ("mass_error", "mass"),
        ("mean_error", "mean"),
        ("covariance_error", "covariance"),
        ("expectation_error", "expectations/member"),
    ):
        difference = values(tree, f"projection/tamed_4/{name}") - values(tree, f"grid/{name}")
        found = tree[f"study/{error}"].sel(member="tamed_4")
        found = found.sel(expectation="member") if "expectation" in found.dims else found
        np.testing.assert_array_equal(found, difference)


def test_ranks_do_not_change_the_errors(tmp_path: Path) -> None:
    alone, shared = (
        result(tmp_path, "study", DOUBLE_WELL, "grid.points=[101]", ranks=ranks) for ranks in (1, 3)
    )
    for name in ("study/kl", "study/best_kl", "study/kl_floor"):
        np.testing.assert_allclose(shared[name], alone[name], rtol=1e-6, atol=1e-12)


def test_a_point_start_has_no_divergence(tmp_path: Path) -> None:
    tree = result(tmp_path, "study", INPUTS / "first_passage.toml", "family.degree=4")
    for name in ("kl", "best_kl", "hellinger", "kl_floor"):
        assert list(np.isnan(values(tree, f"study/{name}")[0, :2])) == [True, False]


def test_a_loose_grid_is_tightened_and_a_fixed_one_is_marked(tmp_path: Path) -> None:
    loose = result(tmp_path, "study", DOUBLE_WELL, "grid.tolerance=1e-3")
    assert loose["study"].attrs["grid_tolerance"] < 1e-4
    assert not values(loose, "study/hidden")[:, -1].any()
    done = run(tmp_path, "study", DOUBLE_WELL, "--set=grid.points=[32]")
    rows = [row for row in done.output.splitlines() if row.endswith("hidden")]
    assert done.status == 0
    assert rows[-1].startswith("tamed_12") and not rows[0].startswith("tamed_2")


def test_a_failed_grid_keeps_the_members(tmp_path: Path) -> None:
    tree = result(tmp_path, "study", DOUBLE_WELL, "grid.memory=1e-9", ranks=2, status=3)
    assert tree.attrs["status"].startswith("failed: grid: ")
    assert tree["projection/tamed_12"].attrs["status"] == "complete"
    assert np.isnan(tree["study/kl"]).all()
    assert np.isfinite(tree["study/residual"]).all()


def test_a_failed_member_keeps_the_others(tmp_path: Path) -> None:
    """The tails of this law go as a power. A normal law can follow its variance all the same."""
    case = tmp_path / "case.toml"
    case.write_text(one_state("-x", "1.2*sqrt(1 + x^2)", BUMP, "8"))
    tree = result(tmp_path, "study", case, "family.degree=[2, 8]", ranks=2, status=3)
    assert tree.attrs["status"].startswith("failed: tamed_8: ")
    assert tree["grid"].attrs["status"] == "complete"
    kl = values(tree, "study/kl")
    reached = tree["projection/tamed_8/time"].size
    assert np.isfinite(kl[0]).all()
    assert np.isfinite(kl[1, :reached]).all() and np.isnan(kl[1, reached:]).all()
