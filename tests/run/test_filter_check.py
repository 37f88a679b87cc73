"""A projection filter checks its accuracy, and a default run meets it or says so."""

import numpy as np
import pytest
from filtering import BOTH, DECAY, SENSOR, assert_follows, filtered
from program import values
from scipy.special import roots_jacobi
from scipy.stats import ncx2, norm

# Each datum leaves a peak in every turn of the sine, far more than a member can draw.
MANY_MODES = """
model = { state = "x", drift = "-0.1*x", noise = 1 }
initial = { mean = 0, covariance = 9 }
time = { start = 0 }
observation = { mode = "discrete", sensor = "sin(x)", noise = 0.3, file = "data.csv" }
"""
TIMES = 0.2 * np.arange(1, 9)
DATA = [0.5, 0.9, 1.0, 0.6, 0.1, -0.4, -0.2, 0.3]


def assert_meets_its_tolerance(tree, truth):
    answer = tree[tree.attrs["answer"]]
    tolerance = answer.attrs["tolerance"]
    assert_follows(answer, values(truth, "mean"), values(truth, "covariance"), 2 * tolerance)
    found, exact = (values(group, "log_likelihood") for group in (answer, truth))
    np.testing.assert_allclose(found, exact, atol=tolerance)
    assert values(answer, "error_estimate").max() <= tolerance
    assert not values(answer, "flags").any()


def grid(folder, *arguments):
    return filtered(folder, *arguments, "filter.methods=grid")["grid"]


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        (["observation.sensor=x + sin(x)/5"], "tamed_8"),
        ([], "grid"),
        (["observation.sensor=abs(x - 0.2)", "observation.noise=0.1"], "grid"),
    ],
)
def test_the_first_filter_that_is_accurate_answers(tmp_path, changes, answer):
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, *changes)
    assert list(tree.children) == [answer]
    assert_meets_its_tolerance(tree, grid(tmp_path, MANY_MODES, TIMES, DATA, *changes))


def test_a_datum_far_in_the_tail_beside_a_wall_is_followed(tmp_path):
    case = DECAY + SENSOR + '[domain.x]\nlower = 0\nboundary = "reflecting"', [1, 2], [0.5, 7]
    assert_meets_its_tolerance(filtered(tmp_path, *case), grid(tmp_path, *case))


def test_a_member_answers_at_a_wall(tmp_path):
    wall = '[domain.x]\nlower = 0\nboundary = "reflecting"'
    case = DECAY + SENSOR + wall, [1, 2, 3], [0.5, 0.1, 0.9]
    tree = filtered(tmp_path, *case)
    assert list(tree.children) == ["tamed_8"]
    assert_meets_its_tolerance(tree, grid(tmp_path, *case))


def test_a_higher_member_that_answers_has_every_output(tmp_path):
    changes = "observation.sensor=x + 0.95*sin(2*x)", "filter.smooth=true"
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, *changes, "filter.methods=projection")
    truth = grid(tmp_path, MANY_MODES, TIMES, DATA, *changes)
    assert list(tree.children) == ["tamed_12"]
    assert_meets_its_tolerance(tree, truth)
    for name in ("quantiles", "sensor_mean", "smoothed/mean"):
        np.testing.assert_allclose(values(tree["tamed_12"], name), values(truth, name), atol=0.02)


def test_only_a_member_answers_for_a_projection_that_is_asked_for(tmp_path):
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, BOTH, status=3)
    member = tree[tree.attrs["answer"]]
    assert member.name.startswith("tamed_")
    assert "use the grid" in member.attrs["status"]


def test_a_given_degree_is_kept_with_its_error(tmp_path):
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, "family.degree=4")
    errors = values(tree["tamed_4"], "error_estimate")
    assert errors.max() > 0.1
    assert list(values(tree["tamed_4"], "flags") == 16) == list(errors > 0.01)
    filtered(tmp_path, MANY_MODES, TIMES, DATA, "family.degree=4", "filter.tolerance=0.1", status=3)


def test_an_infinite_tolerance_skips_the_check(tmp_path):
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, "filter.tolerance=inf")
    assert np.isnan(values(tree["tamed_8"], "error_estimate")).all()


def test_a_substitute_estimates_the_parameters(tmp_path):
    changes = "observation.noise=r", "estimation.parameters=r"
    data = [0.5, 1.3, 0.4, 1.2, 0.1, 0.9, -0.2, 0.6]
    found, exact = (
        filtered(tmp_path, MANY_MODES + "parameters.r = 0.3", TIMES, data, *changes, *more)[
            "/estimation"
        ]
        for more in ([], ["filter.methods=grid"])
    )
    assert found.attrs["method"] == "grid"
    assert values(found, "parameters/r") == pytest.approx(values(exact, "parameters/r"), rel=5e-3)


def test_the_error_counts_quantiles_and_expectations(tmp_path):
    case = MANY_MODES, TIMES, DATA, "observation.sensor=x + sin(3*x)/4", "family.degree=6"

    def error(*changes):
        member = filtered(tmp_path, *case, "filter.predictor=cvode", *changes)["tamed_6"]
        return values(member, "error_estimate").max(), member

    truth = grid(tmp_path, *case, "expectations.ripple=cos(9*x)")
    plain, _ = error("filter.quantiles=[]")
    with_median, member = error("filter.quantiles=[0.5]")
    miss = values(member, "quantiles")[:, 0, 0] - values(truth, "quantiles")[:, 0, 2]
    miss = (abs(miss) / np.sqrt(values(truth, "covariance")[:, 0, 0])).max()
    # Half the level's range moves the median of a Gaussian by 1.25 standard deviations.
    assert with_median == pytest.approx(miss / 1.25, rel=0.2)
    with_ripple, member = error("filter.quantiles=[]", "expectations.ripple=cos(9*x)")
    ripples = [values(group, "expectations/ripple") for group in (member, truth)]
    assert min(with_median, with_ripple) > plain
    # The standard deviation of so fast a ripple is about the root of 1/2.
    assert with_ripple == pytest.approx(abs(ripples[0] - ripples[1]).max() / 0.5**0.5, rel=0.2)


def test_a_median_between_two_bumps_is_no_miss(tmp_path):
    changes = "observation.sensor=x^2", "model.drift=x - x^3", "model.noise=0.4"
    changes += "initial.covariance=1", "observation.noise=0.5", "family.degree=16"
    tree = filtered(tmp_path, MANY_MODES, [1, 2, 3], [1, 1.2, 0.9], *changes)
    assert not values(tree["tamed_16"], "flags").any()


def square_root_smoother(shape, data):
    """Nodes and smoothed weights for dX = (shape - X) dt / 2 + sqrt(X) dW from 0.5, at gaps of 1/4.

    Also the distribution function of the first smoothed law.
    """
    decay = np.exp(-0.125)
    scale = (1 - decay) / 2

    def rule(end):
        u, weights = roots_jacobi(80, 0, shape - 1)
        return end * (u + 1) / 2, weights * (u + 1) ** (1 - shape) * end / 2

    def move(to, start):
        return ncx2.pdf(to / scale, 2 * shape, decay * start / scale) / scale

    x, volumes = rule(6)
    seen = volumes * norm.pdf(np.array(data)[:, None], x, 0.3)
    weights = [move(x, 0.5) * seen[0]]
    for row in seen[1:]:
        weights.append(move(x[:, None], x) @ weights[-1] * row)
    later = [np.ones_like(x)]
    for row in seen[:0:-1]:
        later.insert(0, (later[0] * row) @ move(x[:, None], x))
    total = weights[-1].sum()

    def first_cdf(end):
        y, sizes = rule(end)
        own = sizes * move(y, 0.5) * norm.pdf(data[0], y, 0.3)
        return (later[1] * seen[1]) @ move(x[:, None], y) @ own / total

    return x, np.array(weights) * later / total, first_cdf


@pytest.mark.parametrize(
    ("shape", "changes", "tolerance"),
    [
        (0.25, [], 5e-3),
        (0.5, ["filter.methods=grid"], 1e-3),
        (0.5, ["model.drift=0.25 - x/2 + 1e-9*t"], 1e-2),
    ],
)
def test_smoothing_and_quantiles_at_a_square_root_edge(tmp_path, shape, changes, tolerance):
    text = f"""
    model = {{ state = "x", drift = "({shape} - x)/2", noise = "sqrt(x)" }}
    initial.point = 0.5
    time.start = 0
    observation = {{ mode = "discrete", sensor = "x", noise = 0.3, file = "data.csv" }}
    filter.smooth = true
    """
    data = [0.1, -0.3, 0.2, -0.1, 0.7, 0.4]
    tree = filtered(tmp_path, text, 0.25 * np.arange(1, 7), data, *changes)
    smoothed = tree[tree.attrs["answer"]]["smoothed"]
    x, weights, first_cdf = square_root_smoother(shape, data)
    mean = weights @ x
    variance = weights @ x**2 - mean**2
    assert_follows(smoothed, mean[:, None], variance[:, None, None], 2 * tolerance)
    levels = [first_cdf(end) for end in values(smoothed, "quantiles")[0, 0]]
    np.testing.assert_allclose(levels, values(smoothed, "level"), atol=tolerance)


def test_a_smoother_that_misses_the_tolerance_says_so(tmp_path):
    changes = "model.drift=0.25 - x/2 + 1e-9*t", "model.noise=x^0.3", "initial.mean=0.3"
    changes += "initial.covariance=0.01", "filter.methods=grid", "filter.smooth=true"
    changes += ("domain.x={lower=0, boundary='absorbing'}", "grid.tolerance=1e-3")
    tree = filtered(
        tmp_path,
        DECAY + SENSOR,
        [0.01, 0.02],
        [0.1, 0],
        *changes,
        "filter.tolerance=1e-6",
        status=3,
    )
    assert "in smoothing, its error reaches" in tree["grid"].attrs["status"]


@pytest.mark.parametrize("outlier", [0, 14])
def test_a_long_series_is_checked_on_one_mesh(tmp_path, outlier):
    counts = np.random.default_rng(1).poisson(1.5, 2500)
    counts[2000] += outlier
    text = DECAY + 'mode = "discrete"\ndistribution = { kind = "poisson", rate = "1.5*exp(x/2)" }'
    case = text, 0.25 * np.arange(1, 2501), counts, "initial.covariance=0.5", "filter.smooth=true"
    tree = filtered(tmp_path, *case)
    answer = tree[tree.attrs["answer"]]
    assert (answer.name, answer.attrs["checked_against"]) == (
        "grid" if outlier else "tamed_8",
        "grid",
    )
    truth = filtered(tmp_path, *case, "family.degree=16", "filter.tolerance=inf")["tamed_16"]
    for found, exact in ((answer, truth), (answer["smoothed"], truth["smoothed"])):
        assert_follows(found, values(exact, "mean"), values(exact, "covariance"), 0.02)
