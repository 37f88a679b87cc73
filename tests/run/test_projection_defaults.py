"""By default, `project` is right to its tolerance or ends with status 3 and the cause."""

import numpy as np
import pytest
from program import result, run, values
from scipy import integrate, stats

import fisherflow


def projected(folder, model, point, end, more="", status=0):
    text = f"model = {{{model}}}\ninitial = {{point = {point}}}\ntime = {{end = {end}}}\n{more}"
    (folder / "case.toml").write_text(text)
    (member,) = result(folder, "project", folder / "case.toml", status=status)[
        "projection"
    ].children.values()
    return member


def scalar(drift, noise="sqrt(2)"):
    return f'state = ["x"], drift = ["{drift}"], noise = [["{noise}"]]'


def l1_error(member, x, exact):
    found = fisherflow.density(member, {"x": x}, values(member, "time")[-1]).values
    return integrate.trapezoid(np.abs(found - exact / integrate.trapezoid(exact, x)), x)


def test_two_modes_that_part_get_the_degree_that_they_need(tmp_path):
    member = projected(tmp_path, scalar("tanh(x)", 1), [0], 10)
    x = np.linspace(-35, 35, 4001)
    assert l1_error(member, x, np.cosh(x) * stats.norm.pdf(x, scale=np.sqrt(10))) < 1e-4


def test_the_limit_lies_beyond_a_high_barrier(tmp_path):
    member = projected(tmp_path, scalar("1.5 - 80*x*(x^2 - 1)"), [-1], "inf")
    x = np.linspace(-2, 2, 4001)
    assert l1_error(member, x, np.exp(1.5 * x - 20 * (x**2 - 1) ** 2)) < 1e-4


def test_a_drift_may_have_poles_at_the_walls(tmp_path):
    more = (
        'domain.x = {lower = 0, upper = "pi", boundary = "reflecting"}\nexpectations.c = "cos(x)"'
    )
    member = projected(tmp_path, scalar("cos(x)/sin(x)"), [0.3], 1, more)
    exact = np.cos(0.3) * np.exp(-2 * values(member, "time"))
    np.testing.assert_allclose(values(member, "expectations/c"), exact, atol=1e-4)


def test_a_variance_that_the_tail_decides_has_settled_too(tmp_path):
    member = projected(tmp_path, scalar("0.1*(1 - x)", "0.3*x"), [1], "inf")
    assert values(member, "covariance")[-1].item() == pytest.approx(0.09 / 0.11, rel=3e-3)


def test_a_variance_that_does_not_exist_is_not_a_number(tmp_path):
    member = projected(tmp_path, scalar("0.1*(1 - x)", "0.5*x"), [1], "inf")
    assert np.isnan(values(member, "covariance")[-1].item())


def test_the_limit_of_a_lightly_damped_spring_takes_few_steps(tmp_path):
    model = 'state = ["x", "v"], drift = ["v", "-0.2*v - x - 0.5*x^3"], noise = [[0], [0.4]]'
    member = projected(tmp_path, model, [1, 0], "inf")
    assert values(member, "covariance")[-1, 1, 1] == pytest.approx(0.4, rel=1e-4)
    assert member.attrs["evaluations"] < 1000


def test_the_last_few_survivors_do_not_fail_a_run(tmp_path):
    wall = 'domain.x = {upper = 100, boundary = "absorbing"}'
    member = projected(tmp_path, scalar(1, 0.3), [0], 110, wall)
    exact = stats.invgauss(9e-4, scale=1e4 / 0.09).sf(values(member, "time"))
    np.testing.assert_allclose(values(member, "mass"), exact, atol=1e-4)


WELLS = 'state = ["x", "y"], drift = ["1.5 - 80*x*(x^2 - 1)", "-y"], noise = [[1.4, 0], [0, 1]]'
GROWTH = "(1 - x^2 - y^2)*(x^2 + y^2 - 4)/2"
RINGED = (
    f'state = ["x", "y"], drift = ["x*{GROWTH} - y", "y*{GROWTH} + x"], '
    "noise = [[0.15, 0], [0, 0.15]]"
)


@pytest.mark.parametrize(
    ("model", "point", "end", "cause"),
    [
        (scalar("-sign(x)", 1), [1], 1, "meets the tolerance 0.0001"),
        (scalar("-x + 20*sin(20*x)"), [0], "inf", "the error is unknown"),
        (scalar("1.5 - 80*x*(x^2 - 1)"), [-1], 1e9, "another well at x = 1.009"),
        (WELLS, [-1, 0], "inf", "another well at x, y = 1.009"),
        (RINGED, [0, 0], "inf", "another well"),
    ],
    ids=["cusp", "fine detail", "long time", "barrier in the plane", "cycle"],
)
def test_a_miss_is_a_failure(tmp_path, model, point, end, cause):
    assert cause in projected(tmp_path, model, point, end, status=3).attrs["status"]


def test_an_escape_that_is_too_rare_to_be_seen_is_a_failure(tmp_path):
    wall = 'domain.x = {upper = 9, boundary = "absorbing"}'
    member = projected(tmp_path, scalar("-x"), [0], "inf", wall, status=3)
    assert "paths leave so rarely" in member.attrs["status"]


@pytest.mark.parametrize("noise", ["1 + step(x)", "held(x)"])
def test_noise_that_jumps_is_refused(tmp_path, noise):
    (tmp_path / "noise.csv").write_text("x,s\n-5,1\n0,2\n5,2\n")
    (tmp_path / "case.toml").write_text(f"""
        inputs.held = {{ file = "noise.csv", axes = "x", column = "s", interpolation = "hold" }}
        model = {{ {scalar("-x", noise)} }}
        initial = {{ mean = 0, covariance = 0.3 }}
        time.end = 2
    """)
    done = run(tmp_path, "project", "case.toml", "--set=family.degree=8")
    assert done.status == 2
    assert "noise that jumps in space" in done.errors
