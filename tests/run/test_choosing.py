"""Automatic degrees, errors on request, and studies in three or more states."""

from pathlib import Path

import numpy as np
import pytest
from program import DOUBLE_WELL, INPUTS, overrides, result, run, values

AUTO = 'family.degree="auto"'
NEURONS = INPUTS / "fitzhugh_nagumo.toml"
WELLS = INPUTS / "rotated_wells.toml"
ALL_ERRORS = 'study.errors=["total_variation", "alpha", "hyvarinen", "fisher_rao", "moments"]'
LINEAR = """
model = {state = ["x"], drift = ["-x"], noise = [["sqrt(2)"]]}
initial = {density = "exp(-2*(x + 1)^2) + exp(-2*(x - 1)^2)"}
time = {end = 1, outputs = 2}
"""
THREE_ALLELES = """
initial.point = [0.3, 0.4]
time.end = 1
[model]
state = ["x", "y"]
drift = ["0.4*(1 - 3*x)", "0.4*(1 - 3*y)"]
noise = [["sqrt(x*y)", "sqrt(x*(1 - x - y))", 0], ["-sqrt(x*y)", 0, "sqrt(y*(1 - x - y))"]]
"""


def only_member(tree):
    (member,) = tree["projection"].children.values()
    return member


def written(folder: Path, text: str) -> Path:
    (folder / "case.toml").write_text(text)
    return folder / "case.toml"


@pytest.mark.parametrize("tolerance", [1e-1, 1e-3, 1e-5])
def test_an_automatic_degree_meets_its_tolerance_without_excess(tmp_path, tolerance):
    settings = (
        AUTO,
        f"family.tolerance={tolerance}",
        'study.errors=["total_variation"]',
    )
    tree = result(tmp_path, "study", DOUBLE_WELL, *settings)
    member = only_member(tree)
    assert 2 * values(tree, "study/total_variation").max() < 1.3 * tolerance
    assert member["tried_error"][-1] <= tolerance < member["tried_error"][-2]
    assert member.name == f"tamed_{int(member['tried_degree'][-1])}"


def test_project_chooses_by_default_and_study_keeps_a_list(tmp_path):
    case = written(tmp_path, LINEAR)
    alone, shared = (only_member(result(tmp_path, "project", case, ranks=n)) for n in (1, 3))
    assert alone["error_estimate"][1:].max() < alone.attrs["tolerance"] == 1e-4
    assert alone.name == shared.name
    np.testing.assert_allclose(alone["eta"], shared["eta"], atol=1e-8)
    assert list(values(result(tmp_path, "study", case), "study/degree")) == [2, 4, 6, 8]


def test_useless_statistics_do_not_pass_for_convergence(tmp_path):
    family = """[family]
kind = "custom"
statistics = ["x^2", "x", "sin(x)", "cos(x)", "cos(2*x)", "cos(3*x)"]
degree = "auto"
tolerance = 0.02
"""
    member = only_member(result(tmp_path, "project", written(tmp_path, LINEAR + family)))
    assert member.attrs["degree"] >= 4


def test_a_tolerance_out_of_reach_fails_and_keeps_the_best(tmp_path):
    tree = result(tmp_path, "project", DOUBLE_WELL, AUTO, "family.tolerance=1e-14", status=3)
    assert "meets the tolerance 1e-14" in tree.attrs["status"]
    assert only_member(tree)["error_estimate"][-1] < 1e-5


def test_the_search_ends_early_where_mass_lies_on_the_edge_of_a_simplex(tmp_path):
    tree = result(tmp_path, "project", written(tmp_path, THREE_ALLELES), status=3)
    assert "meets the tolerance 0.001" in tree.attrs["status"]
    member = only_member(tree)
    assert member["tried_degree"].max() <= 12
    exact = 1 / 3 + (np.array([0.3, 0.4]) - 1 / 3) * np.exp(-1.2)
    np.testing.assert_allclose(member["mean"][-1], exact, atol=1e-3)


def test_a_gaussian_in_many_states_passes_only_if_it_is_near_the_truth(tmp_path):
    chain = INPUTS / "spring_chain.toml"
    assert only_member(result(tmp_path, "project", chain))["error_estimate"].max() < 1e-9
    bent = written(tmp_path, chain.read_text().replace("2*q1 ", "2*q1 - q1^3 "))
    assert "meets the tolerance" in result(tmp_path, "project", bent, status=3).attrs["status"]


def test_errors_on_request_obey_their_inequalities_on_any_ranks(tmp_path):
    settings = (
        ALL_ERRORS,
        "family.degree=[4, 8]",
        "grid.points=[160]",
        "study.alpha=0",
    )
    alone, shared = (result(tmp_path, "study", DOUBLE_WELL, *settings, ranks=n) for n in (1, 3))
    names = (
        "kl",
        "best_kl",
        "hellinger",
        "total_variation",
        "alpha_divergence",
        "fisher_rao",
    )
    kl, best, hellinger, variation, alpha, rao = (values(alone, f"study/{n}")[:, -1] for n in names)
    assert np.all((hellinger**2 < variation) & (variation < np.sqrt(kl / 2)))
    np.testing.assert_allclose(alpha, 4 * hellinger**2, rtol=1e-6)
    np.testing.assert_allclose(rao, 2 * np.arccos(1 - hellinger**2), rtol=1e-4)
    # By Pythagoras, what the best fit gains is the divergence between two members.
    np.testing.assert_allclose(
        values(alone, "study/eta_error")[:, -1] ** 2 / 2, kl - best, rtol=0.2
    )
    for name in ("hyvarinen", "total_variation", "eta_error"):
        np.testing.assert_allclose(
            shared[f"study/{name}"][:, -1], alone[f"study/{name}"][:, -1], rtol=1e-5
        )


def test_kinds_stand_side_by_side_with_errors_in_their_own_statistics(tmp_path):
    families = """[[family]]
degree = 4
[[family]]
kind = "polynomial"
degree = 2
"""
    case = written(tmp_path, LINEAR.replace('"-x"', '"x - x^3"') + families)
    tree = result(tmp_path, "study", case, 'study.errors=["moments"]')
    assert sorted(values(tree, "study/kind")) == ["polynomial", "tamed"]
    gap = values(tree, "grid/covariance") - values(tree, "projection/polynomial_2/covariance")
    np.testing.assert_allclose(
        values(tree, "projection/polynomial_2/eta_error")[:, 1], gap[:, 0, 0], atol=1e-5
    )


def test_three_states_are_studied_on_a_grid(tmp_path):
    settings = (
        "family.degree=[2, 4]",
        "grid.points=28",
        "time.outputs=1",
        "time.end=0.5",
    )
    tree = result(tmp_path, "study", WELLS, *settings, 'study.errors=["total_variation"]')
    kl, best = (values(tree, f"study/{name}")[:, -1] for name in ("kl", "best_kl"))
    assert kl[1] < kl[0] / 20 and np.all((best <= kl) & (best > kl / 2))
    for k, name in enumerate(("tamed_2", "tamed_4")):
        true = 2 * values(tree, "study/total_variation")[k, -1]
        assert values(tree, f"projection/{name}/error_estimate")[-1] == pytest.approx(true, rel=0.3)


def test_paths_stand_in_where_no_grid_fits(tmp_path):
    for case, more in ((NEURONS, ()), (WELLS, ("grid.memory=1e-6",))):
        tree = result(tmp_path, "study", case, "family.degree=[2, 6]", "time.outputs=1", *more)
        error, noise = (values(tree, f"study/moment_{name}")[:, -1] for name in ("error", "noise"))
        assert tree["study"].attrs["reference"] == "sample" and "grid" not in tree.children
        assert error[0] > 8 * noise[0] and error[1] < 3 * noise[1]
        assert list(values(tree, "study/hidden")[:, -1]) == [0, 1]


def test_the_result_holds_all_that_the_density_needs(tmp_path):
    member = only_member(result(tmp_path, "project", WELLS, "family.degree=4")).isel(time=-1)
    axis = np.linspace(-8, 8, 41)
    z = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    z = z[np.linalg.norm(z, axis=1) <= float(member["radius"])]
    damping = 1 / (1 + np.sum(z**2, axis=1) / member.attrs["taming"] ** 2)
    statistics = damping[:, None] * np.prod(z[:, None] ** member["powers"].values, axis=2)
    masses = 0.4**3 * np.exp(statistics @ member["theta"].values - float(member["log_normaliser"]))
    assert masses.sum() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(masses @ statistics, member["eta"], atol=2e-3)


@pytest.mark.parametrize(
    ("case", "setting", "cause"),
    [
        (NEURONS, 'study.reference="grid"', "a grid has at most 3 states"),
        (NEURONS, 'study.errors=["hyvarinen"]', "need the true density"),
        (NEURONS, "family.degree=[4, 12]", "the highest degree is 10"),
        (DOUBLE_WELL, 'study.errors=["variation"]', "total_variation"),
        (DOUBLE_WELL, "study.alpha=1", "between -1 and 1"),
    ],
)
def test_bad_requests_are_refused(tmp_path, case, setting, cause):
    done = run(tmp_path, "study", case, *overrides(setting))
    assert done.status == 2 and cause in done.errors
