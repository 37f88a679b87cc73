"""A default filter keeps the small or narrow bumps that wells and ambiguous sensors leave."""

import numpy as np
from filtering import filtered
from program import values
from scipy import linalg, stats

CASE = """
model = {{ state = "x", drift = "{pull}*sin(2*x) - x/5", noise = {noise} }}
initial = {{ mean = 0.9, covariance = 0.01 }}
time.start = 0
observation = {{ mode = "discrete", sensor = "{sensor}", noise = {error}, file = "data.csv" }}
"""
GAP = 0.1
CELL = 0.01
NODES = CELL * np.arange(-600, 601)


def transition(pull, noise):
    """Of a chain on the nodes that has the model's stationary law."""
    potential = (pull * np.cos(2 * NODES) + NODES**2 / 5) / noise**2
    odds = np.exp(-np.diff(potential) / 2)
    rates = (np.diag(odds, -1) + np.diag(1 / odds, 1)) * noise**2 / (2 * CELL**2)
    return np.maximum(linalg.expm(GAP * (rates - np.diag(rates.sum(axis=0)))), 0)


def exact_laws(pull, noise, likelihoods):
    """The filtered and the smoothed weights of the nodes, with a row for each datum."""
    step = transition(pull, noise)
    forward, later = [stats.norm.pdf(NODES, 0.9, 0.1)], [np.ones_like(NODES)]
    for seen in likelihoods:
        forward.append(seen * (step @ forward[-1]) / forward[-1].sum())
    for seen in likelihoods[:0:-1]:
        later.insert(0, (seen * later[0]) @ step / later[0].max())
    laws = np.array(forward[1:]), np.array(forward[1:]) * later
    return [weights / weights.sum(axis=1, keepdims=True) for weights in laws]


def assert_has_moments(group, weights, tolerance):
    mean = weights @ NODES
    deviation = np.sqrt(weights @ NODES**2 - mean**2)
    assert np.max(np.abs(values(group, "mean")[:, 0] - mean) / deviation) <= tolerance
    assert (
        np.max(np.abs(np.sqrt(values(group, "covariance")[:, 0, 0]) / deviation - 1)) <= tolerance
    )


def run_with_far_well(folder, count, *changes):
    """The sensor is blind to the sign, so the mass that crosses the barrier stays there."""
    data = 0.1 + np.random.default_rng(3).normal(size=count)
    text = CASE.format(pull=2, noise=0.58, sensor="exp(-x^2)", error=1)
    tree = filtered(folder, text, GAP * np.arange(1, count + 1), data, *changes)
    laws = exact_laws(2, 0.58, stats.norm.pdf(data[:, None], np.exp(-(NODES**2))))
    return tree[tree.attrs["answer"]], *laws


def test_a_small_bump_in_a_far_well_counts(tmp_path):
    answer, law, smoothed = run_with_far_well(tmp_path, 400, "filter.smooth=true")
    assert 1e-4 < law[-1, NODES < 0].sum() < 1e-3
    assert_has_moments(answer, law, 0.01)
    assert_has_moments(answer["smoothed"], smoothed, 0.01)


def test_it_counts_beside_a_second_state(tmp_path):
    changes = (
        'model={state=["x", "z"], drift=["2*sin(2*x) - x/5", "-z"], noise=[[0.58, 0], [0, 1]]}',
        "initial={mean=[0.9, 0], covariance=[[0.01, 0], [0, 0.5]]}",
    )
    answer, law, _ = run_with_far_well(tmp_path, 400, *changes)
    assert_has_moments(answer, law, 0.02)


def test_narrow_bumps_far_apart_are_both_found(tmp_path):
    """Each posterior is even, so a quarter of it lies below the middle of its left bump."""
    text = CASE.format(pull=2, noise=0.1, sensor="x^2", error=0.05)
    changes = "initial={mean=0, covariance=4}", "filter.smooth=true", "filter.methods=grid"
    changes += ("expectations.right=step(x)",)
    grid = filtered(tmp_path, text, [1e-4, 2e-4], [8, 8], *changes)["grid"]
    for group in grid, grid["smoothed"]:
        quartiles = values(group, "quantiles")[:, 0, [1, 3]]
        np.testing.assert_allclose(quartiles, [[-(8**0.5), 8**0.5]] * 2, atol=1e-3)
        np.testing.assert_allclose(values(group, "expectations/right"), 0.5, atol=1e-3)
