"""A default filter keeps the small or narrow bumps that wells and ambiguous sensors leave."""

import numpy as np
import pytest
from filtering import filtered
from program import values
from scipy import linalg, stats

CASE = """
model = {{ state = "x", drift = "{pull}*sin(2*x) - x/5", noise = {noise} }}
initial = {{ mean = 0.9, covariance = 0.01 }}
time.start = 0
observation = {{ mode = "discrete", sensor = "{sensor}", noise = {error}, file = "data.csv" }}
"""
COARSE = 16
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


def run_with_far_well(folder, count, *changes, noise=0.58):
    """The sensor is blind to the sign, so the mass that crosses the barrier stays there."""
    data = 0.1 + np.random.default_rng(3).normal(size=count)
    text = CASE.format(pull=2, noise=noise, sensor="exp(-x^2)", error=1)
    tree = filtered(folder, text, GAP * np.arange(1, count + 1), data, *changes)
    laws = exact_laws(2, noise, stats.norm.pdf(data[:, None], np.exp(-(NODES**2))))
    return tree[tree.attrs["answer"]], *laws


def run_beside_other_states(folder, count, states, noise, *changes):
    """They are independent of x, and unseen."""
    others = ["u", "v", "w"][: states - 1]
    changes += (
        f"model.state={['x', *others]}",
        f"model.drift={['2*sin(2*x) - x/5', *(f'-{name}' for name in others)]}",
        f"model.noise={np.diag([noise] + [1] * len(others)).tolist()}",
        f"initial.mean={[0.9] + [0] * len(others)}",
        f"initial.covariance={np.diag([0.01] + [0.5] * len(others)).tolist()}",
    )
    return run_with_far_well(folder, count, *changes, noise=noise)[:2]


def test_a_small_bump_in_a_far_well_counts(tmp_path):
    answer, law, smoothed = run_with_far_well(tmp_path, 400, "filter.smooth=true")
    assert 1e-4 < law[-1, NODES < 0].sum() < 1e-3
    assert_has_moments(answer, law, 0.01)
    assert_has_moments(answer["smoothed"], smoothed, 0.01)


@pytest.mark.parametrize(
    ("count", "states", "noise", "tolerance"),
    [(400, 2, 0.58, 0.02), (100, 3, 0.75, 0.1), (100, 4, 0.75, 0.1)],
)
def test_it_counts_beside_other_states(tmp_path, count, states, noise, tolerance):
    assert_has_moments(*run_beside_other_states(tmp_path, count, states, noise), tolerance)


@pytest.mark.parametrize("states", [1, 2, 3])
def test_a_given_degree_that_lacks_it_is_flagged(tmp_path, states):
    member, law = run_beside_other_states(tmp_path, 100, states, 0.75, "family.degree=4")
    variance = law @ NODES**2 - (law @ NODES) ** 2
    error = 1 - np.sqrt(values(member, "covariance")[:, 0, 0] / variance)
    assert error.max() > 0.14
    assert np.all(values(member, "flags")[error > 0.12] == COARSE)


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
