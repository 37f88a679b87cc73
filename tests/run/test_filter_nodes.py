"""In three and four states the nodes are few, and what falls between them must not go unseen."""

import numpy as np
import pytest
from filtering import filtered
from program import values
from scipy.stats import norm

NAMES = ["x", "u", "v", "w"]


def decaying_states(states, sensor, noise, mean, variance):
    identity = np.eye(states)
    return f"""
    model.state = {NAMES[:states]}
    model.drift = {[f"-{name}" for name in NAMES[:states]]}
    model.noise = {(0.5 * identity).tolist()}
    initial = {{ mean = {[mean] * states}, covariance = {(variance * identity).tolist()} }}
    time.start = 0
    observation = {{ mode = "discrete", sensor = "{sensor}", noise = {noise}, file = "data.csv" }}
    """


@pytest.mark.parametrize("direction", ["x", "(x + u + v + w)/2", "(x - u - v + w)/2"])
def test_a_datum_is_resolved_in_any_direction(tmp_path, direction):
    text = decaying_states(4, f"{direction} + ({direction})^3/20", 0.75, 0, 1)
    member = filtered(tmp_path, text, [0], [0.3], "time.end=0.01", "filter.tolerance=inf")[
        "tamed_4"
    ]
    s, cell = np.linspace(-8, 8, 801, retstep=True)
    evidence = cell * norm.pdf(s) @ norm.pdf(0.3, s + s**3 / 20, 0.75)
    assert values(member, "log_likelihood")[0] == pytest.approx(np.log(evidence), abs=1e-5)


@pytest.mark.parametrize("states", [3, 4])
@pytest.mark.parametrize("sensor", ["floor(2*x)", "tanh(20*x)"])
def test_a_default_run_places_a_step_of_the_sensor(tmp_path, states, sensor):
    data = 0.25 * np.arange(1, 11), np.random.default_rng(2).normal(0, 1.2, 10)
    alone = decaying_states(1, sensor, 1, 0.2, 0.3)
    truth = filtered(tmp_path, alone, *data, "filter.methods=grid", "grid.tolerance=1e-4")["grid"]
    tree = filtered(tmp_path, decaying_states(states, sensor, 1, 0.2, 0.3), *data)
    answer = tree[tree.attrs["answer"]]
    deviation = np.sqrt(values(truth, "covariance")[:, 0, 0])
    for name in "mean", "quantiles":
        miss = values(answer, name)[:, 0] - values(truth, name)[:, 0]
        assert np.max(np.abs(miss.T) / deviation) <= 0.1
