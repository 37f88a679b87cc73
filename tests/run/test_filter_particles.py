"""A particle filter's steps must follow what the model's derivatives do not show."""

import numpy as np
import pytest
from filtering import assert_follows, assert_kalman, filtered
from kalman import kalman
from program import values

MANY = "filter.methods=particle", "filter.particles=100000"
GROUP = "particle_100000"


def case(states, drift, noise, mean, variances, sensor_noise):
    return f"""
    model = {{ state = {states}, drift = {drift}, noise = {noise} }}
    initial = {{ mean = {mean}, covariance = {np.diag(variances).tolist()} }}
    time.start = 0
    observation = {{ mode = "discrete", sensor = "x", noise = {sensor_noise}, file = "data.csv" }}
    """


@pytest.mark.parametrize(
    ("slope", "noise", "variance", "gap", "sensor_noise", "data"),
    [
        ([[0, 1], [0, 0]], [0, 1], 0.01, 1, 0.1, [1.4, 1.3, 2.1, 3.4]),
        ([[0, 1], [-1, 0]], [0, 0.01], 1e-4, 2, 0.02, np.cos([2, 4, 6, 8])),
        ([[0, -1, 0], [0, 0, -1], [-1, 0, 0]], [0, 0, 0.3], 0.05, 2, 0.5, [0, -4, 5, 22]),
    ],
    ids=["a noisy speed", "an orbit with little noise", "a loop of three"],
)
def test_particles_follow_kalmans_filter(tmp_path, slope, noise, variance, gap, sensor_noise, data):
    size = len(noise)
    states, first = ["x", "v", "w"][:size], np.eye(size)[0]
    drift = [" + ".join(f"({a})*{x}" for a, x in zip(row, states, strict=True)) for row in slope]
    text = case(
        states, drift, [[b] for b in noise], first.tolist(), [variance] * size, sensor_noise
    )
    times, data = gap * np.arange(1, 5), np.array(data, float)[:, None]
    model = slope, np.outer(noise, noise), [first], [[sensor_noise**2]], first
    exact = kalman((*model, variance * np.eye(size)), times, data)
    assert_kalman(filtered(tmp_path, text, times, data, *MANY)[GROUP], exact, 0.06)


def test_particles_follow_a_steady_turn(tmp_path):
    text = case(["x", "angle"], ["cos(angle)", "3"], [[0.02], [0]], [0, 0], [1e-4, 1e-12], 10)
    group = filtered(tmp_path, text, [1], [0], *MANY)[GROUP]
    assert values(group, "mean")[0, 0] == pytest.approx(np.sin(3) / 3, abs=5e-4)


@pytest.mark.parametrize(
    ("drift", "noise", "gap", "tolerance"),
    [
        ("-sign(x)", 0.4, 0.1, 0.03),
        ("-sign(x)", 0.7, 3, 0.03),
        ("-tanh(3000*x)", 0.4, 0.1, 0.03),
        ("0", "0.3 + 0.7*step(x)", 0.5, 0.1),
        ("0", "0.65 + 0.35*tanh(300*x)", 0.5, 0.1),
    ],
)
def test_particles_cross_a_jump(tmp_path, drift, noise, gap, tolerance):
    text = case(["x"], [drift], [[noise]], [0.2], [0.05], 0.4)
    settings = 'filter.methods=["grid", "particle"]', MANY[1], "grid.tolerance=1e-4"
    tree = filtered(tmp_path, text, gap * np.arange(1, 5), [0.1, -0.3, 0.2, 0], *settings)
    truth = (values(tree["grid"], name) for name in ("mean", "covariance"))
    assert_follows(tree[GROUP], *truth, tolerance)


def test_particles_stick_to_a_jump_that_no_noise_frees_them_from(tmp_path):
    text = case(["x", "v"], ["v", "-sign(v)"], [[0.01], [0]], [0, 0.5], [1e-4, 0.01], 10)
    group = filtered(tmp_path, text, [1, 2], [0, 0], MANY[0])["particle_1000"]
    # Friction stops a speed v after the distance v^2 / 2.
    assert values(group, "mean")[-1] == pytest.approx([0.13, 0], abs=0.005)


def test_particles_that_answer_by_default_do_not_share_a_bias(tmp_path):
    data = 0.1 * np.arange(1, 13), np.random.default_rng(3).normal(0, 0.3, 12)
    alone = case(["x"], ["-sign(x)"], [[0.3]], [0.2], [0.05], 0.3)
    truth = filtered(tmp_path, alone, *data, "filter.methods=grid", "grid.tolerance=1e-4")["grid"]
    drift, noise = ["-sign(x)", "-0.3*u", "-0.3*v"], (0.3 * np.eye(3)).tolist()
    tree = filtered(
        tmp_path, case(["x", "u", "v"], drift, noise, [0.2] * 3, [0.05] * 3, 0.3), *data
    )
    variances = (values(g, "covariance")[:, 0, 0] for g in (tree[tree.attrs["answer"]], truth))
    assert np.max(np.abs(np.sqrt(np.divide(*variances)) - 1)) <= 0.1
