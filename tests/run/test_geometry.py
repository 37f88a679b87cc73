"""The commands whose case has no model, as a user runs them."""

import math

import numpy as np
import pytest
from program import DOUBLE_WELL, INPUTS, result, run, values


def typed(folder, command, text, *assignments, **options):
    (folder / "case.toml").write_text(text)
    return result(folder, command, folder / "case.toml", *assignments, **options)


def write_csv(path, header, rows):
    np.savetxt(path, rows, delimiter=",", header=header, comments="")


BAD = {
    "cycle": (
        "flow",
        "[graph.a]\nmean='b/2'\n[graph.b]\nparents=['a']\nprobability=[1,0]",
        "a cycle: ",
    ),
    "table": (
        "flow",
        "[graph.a]\nmean=0\n[graph.b]\nmean='0.5+0.7*a'",
        "b = -1 has the negative probability -0.1 where a = 1",
    ),
    "impossible": ("flow", "[graph.a]\nmean=1\n[query]\ngiven={a=-1}", "probability 0"),
    "negative": (
        "geodesic",
        "[geodesic]\nfrom=[1.1,-0.1]\nto=[0.5,0.5]",
        ":2: geodesic.from: entry 2 is a negative probability",
    ),
    "sum": ("flow", "[flow]\nstart=[0.3,0.3]\n[time]\nend=1", "sum to 0.6"),
    "velocity": ("geodesic", "[geodesic]\nfrom=[0.5,0.5]\nvelocity=[1,1]", "leaves the simplex"),
    "q": (
        "geodesic",
        "[geodesic]\nkind='deformed'\nq=3\nstatistics=['x^2']\nfrom=[-1]\nto=[-2]",
        "a q between 0 and 3",
    ),
    "p": ("geodesic", "[geodesic]\nkind='lp'\np=1\nfrom=[1,0]\nto=[0,1]", "above 1"),
    "unused": ("geodesic", "[geodesic]\nalpha=1\nfrom=[1,0]\nto=[0,1]", 'only with kind = "alpha"'),
    "range": ("geodesic", "[geodesic]\nfamily='gamma'\nfrom=[1,0]\nto=[1,1]", "mean is 0"),
    "initial": (
        "study",
        "[spins]\ncount=2\n[master]\nexponent=0\n[initial]\npoint=[1,1]",
        "needs a [model]",
    ),
    "size": ("study", "[spins]\ncount=31\n[master]\nexponent=0\n[time]\nend=1", "from 1 to 30"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_gets_one_message(tmp_path, name):
    command, text, cause = BAD[name]
    (tmp_path / "case.toml").write_text(text)
    done = run(tmp_path, command, "case.toml")
    assert done.status == 2
    (message,) = done.messages
    assert cause in message


def test_a_path_that_leaves_the_simplex_is_kept_so_far(tmp_path):
    tree = typed(tmp_path, "geodesic", "[geodesic]\nfrom=[0.5,0.5]\nvelocity=[1,-1]", status=3)
    assert "leaves the simplex at t = 0.785398" in tree.attrs["status"]
    assert values(tree, "geodesic/time")[-1] == 0.75


def test_results_on_two_grids_and_a_formula_are_compared(tmp_path):
    model = "[model]\nstate=['x']\ndrift=[{}]\nnoise=[[1]]\n[initial]\npoint=[0]\n[time]\nend=1"
    for drift in (0, 3):
        typed(tmp_path, "solve", model.format(drift))
        (tmp_path / "result.h5").rename(tmp_path / f"{drift}.h5")
    text = "[geodesic]\npoints=[{file='0.h5'},{file='3.h5',time=1},'exp(-(x+1)^2/2)']"
    gaps = np.subtract.outer([0, 3, -1], [0, 3, -1])
    found = values(typed(tmp_path, "geodesic", text), "geodesic/distances")
    np.testing.assert_allclose(found, 2 * np.arccos(np.exp(-(gaps**2) / 8)), atol=2e-4)


def test_typed_families_have_their_known_distances(tmp_path):
    poisson = "[geodesic]\ndensity='m^x/exp(lgamma(x+1))'\ncoordinates={m=[0,inf]}\n"
    poisson += "discrete=true\nfrom=[1]\nto=[400]"
    assert values(typed(tmp_path, "geodesic", poisson), "geodesic/distance") == pytest.approx(
        38, abs=1e-8
    )
    gamma = "[geodesic]\ndensity='x^(k-1)*exp(-k*x/m)'\nvariables={x=[0,inf]}\n"
    gamma += "coordinates={k=[0,inf],m=[0,inf]}\nfrom=[2,1]\nto=[6,4]"
    assert values(typed(tmp_path, "geodesic", gamma), "geodesic/distance") == pytest.approx(
        2.42835956901, abs=1e-9
    )


def test_distances_are_the_same_on_any_number_of_ranks(tmp_path):
    write_csv(tmp_path / "laws.csv", "a,b", np.random.default_rng(1).uniform(0.3, 9, (9, 2)))
    text = "[geodesic]\nfamily='beta'\nfile='laws.csv'\ncolumns=['a','b']"
    one, three = (
        values(typed(tmp_path, "geodesic", text, ranks=n), "geodesic/distances") for n in (1, 3)
    )
    np.testing.assert_array_equal(one, three)
    assert (one[:, :, None] <= one[:, None, :] + one[None] + 1e-9).all()


def test_a_rate_matrix_is_solved_and_the_full_family_follows_it(tmp_path):
    # Five particles, each switching on at rate 1 and off at rate 2: the count is binomial.
    rows = [(k, k + 1, 5 - k) for k in range(5)] + [(k, k - 1, 2 * k) for k in range(1, 6)]
    write_csv(tmp_path / "rates.csv", "from,to,rate", rows)
    text = "[spins]\nstate=0\n[master]\nrates='rates.csv'\norder=[1,2]\n"
    text += "[time]\nend=1\n[expectations]\non='state'"
    tree = typed(tmp_path, "study", text, ranks=3)
    share = (1 - math.exp(-3)) / 3
    exact = [math.comb(5, k) * share**k * (1 - share) ** (5 - k) for k in range(6)]
    np.testing.assert_allclose(values(tree, "grid/density")[-1], exact, atol=1e-12)
    assert values(tree, "projection/graphical_2/expectations/on")[-1] == pytest.approx(
        5 * share, abs=1e-6
    )
    kl, best = values(tree, "study/kl")[:, -1], values(tree, "study/best_kl")[:, -1]
    assert kl[1] < 1e-10 < best[0] < kl[0]


def test_glauber_errors_fall_with_the_order_on_any_ranks(tmp_path):
    one, two = (result(tmp_path, "study", INPUTS / "glauber_ring.toml", ranks=n) for n in (1, 2))
    assert (np.diff(np.log10(values(one, "study/kl")[:, -1])) < -0.5).all()
    np.testing.assert_allclose(values(one, "study/kl"), values(two, "study/kl"), atol=1e-9)


@pytest.mark.parametrize("method", ["likelihood", "score-matching"])
def test_fits_recover_the_parameters_of_their_samples(tmp_path, method):
    random = np.random.default_rng(2)
    for family, samples, truth in (
        ("gamma", random.gamma(3, 2e-6, 4000), [3, 6e-6]),
        ("beta", random.beta(0.7, 4, 4000), [0.7, 4]),
        ("student", 1e4 + 2 * random.standard_t(3, 4000), [1e4, 2, 3]),
    ):
        write_csv(tmp_path / "samples.csv", "Size (m)", samples)
        text = (
            f"[fit]\nfile='samples.csv'\ncolumns='size (m)'\nfamily='{family}'\nmethod='{method}'"
        )
        fit = typed(tmp_path, "fit", text)["fit"]
        assert (abs(fit["estimate"] - truth) < 4 * fit["standard_error"]).all()
        assert (fit["standard_error"] < 0.2 * np.array(truth)).all()


@pytest.mark.parametrize("family", ["polynomial", "gamma"])
def test_a_fit_starts_another_case_with_the_samples_mean(tmp_path, family):
    samples = np.random.default_rng(3).beta(4, 3, 500)
    write_csv(tmp_path / "samples.csv", "y", samples)
    typed(tmp_path, "fit", f"[fit]\nfile='samples.csv'\ncolumns=['y']\nfamily='{family}'")
    fit = (tmp_path / "result.h5").rename(tmp_path / "fit.h5")
    tree = result(tmp_path, "solve", DOUBLE_WELL, f"initial={{fit='{fit}'}}")
    assert values(tree, "grid/mean")[0, 0] == pytest.approx(samples.mean(), abs=1e-6)


OVERLAPS = {
    "far mode": ("exp(-x^2/2) + exp(-(x-1000)^2/2)", "exp(-x^2/2)", 0.5**0.5),
    "overflow": ("exp(2000 - x^2/2)", "exp(-(x-1)^2/2)", math.exp(-1 / 8)),
    "far boxes": ("step(x-100)*step(101-x)", "step(x-100.5)*step(102.5-x)", 0.5**1.5),
    "kinks": ("max(0, 1-x^2)", "step(1-x^2)", math.pi / 2 * (3 / 8) ** 0.5),
    "spike": ("exp(-x^2/2) + 1e9*exp(-(x-3)^2/2e-18)", "exp(-x^2/2)", 0.5**0.5),
}


@pytest.mark.parametrize("name", OVERLAPS)
def test_awkward_densities_have_their_known_distances(tmp_path, name):
    start, end, overlap = OVERLAPS[name]
    tree = typed(tmp_path, "geodesic", f"[geodesic]\nfrom='{start}'\nto='{end}'")
    # The spike's own overlap with the other density is 1e-5.
    tolerance = 1e-4 if name == "spike" else 1e-9
    assert values(tree, "geodesic/distance") == pytest.approx(2 * math.acos(overlap), abs=tolerance)


def test_densities_that_underflow_have_their_divergence_and_their_arc(tmp_path):
    text = "[geodesic]\nkind='alpha'\nalpha=1\nfrom='exp(-(x-90)^2/2)'\nto='exp(-x^2/2)'"
    tree = typed(tmp_path, "geodesic", text)
    assert values(tree, "geodesic/divergence") == pytest.approx(4050, rel=1e-10)
    assert values(tree, "geodesic/distance") == pytest.approx(90, rel=1e-8)


def fitted(folder, samples, keys):
    names = ["x", "y"][: samples.ndim]
    write_csv(folder / "samples.csv", ",".join(names), samples)
    return typed(folder, "fit", f"[fit]\nfile='samples.csv'\ncolumns={names}\n{keys}")["fit"]


def test_normal_fits_take_far_and_nearly_dependent_samples(tmp_path):
    z = np.random.default_rng(4).normal(size=(2, 2000))
    times = 1.7e9 + 1e-3 * z[0]
    fit, deviation = fitted(tmp_path, times, ""), (times - 1.7e9).std()
    np.testing.assert_allclose(fit["estimate"], [times.mean(), deviation], rtol=1e-7)
    np.testing.assert_allclose(fit["standard_error"], deviation / np.sqrt([2000, 4000]), rtol=0.1)
    pair = np.c_[z[0], z[0] + 1e-4 * z[1]]
    covariance = np.cov(pair.T, bias=True)[np.tril_indices(2)]
    np.testing.assert_allclose(fitted(tmp_path, pair, "")["estimate"][2:], covariance, rtol=1e-12)


def test_student_fits_take_tails_with_no_moments_and_name_light_ones(tmp_path):
    random = np.random.default_rng(5)
    fit = fitted(tmp_path, 5 + random.standard_t(0.2, 20_000), "family='student'")
    assert (abs(fit["estimate"] - [5, 1, 0.2]) < 4 * fit["standard_error"]).all()
    write_csv(tmp_path / "samples.csv", "x", random.uniform(size=500))
    done = run(tmp_path, "fit", "case.toml", "--overwrite")
    assert done.status == 3
    assert "no heavier than a normal" in done.errors


def test_a_custom_fit_that_is_infinite_at_both_ends_equals_the_named_one(tmp_path):
    samples = np.random.default_rng(6).beta(0.4, 0.3, 500)
    keys = "family='custom'\nstatistics=['log(x)','log(1-x)']\nvariables={x=[0,1]}"
    named = fitted(tmp_path, samples, "family='beta'")["estimate"].values
    np.testing.assert_allclose(fitted(tmp_path, samples, keys)["estimate"] + 1, named, rtol=1e-10)


def test_a_master_equation_settles_over_a_long_time(tmp_path):
    text = "[spins]\ncount=3\nstate=0\n[master]\nexponent='0.5*(x1*x2+x2*x3)'\n[time]\nend=1e4"
    covariance = values(typed(tmp_path, "study", text), "projection/graphical_2/covariance")
    assert covariance[-1, 0, 1] == pytest.approx(math.tanh(0.5), abs=1e-8)


DISTANCES = {
    "coin": (
        "density='p^x*(1-p)^(1-x)'\nvariables={x=[0,1]}\ndiscrete=true\ncoordinates={p=[0,1]}\n"
        "from=[1e-9]\nto=[0.999999]",
        2 * (math.asin(0.999999**0.5) - math.asin(1e-9**0.5)),
    ),
    "deformed widths": (
        "kind='deformed'\nq=1\nstatistics=['x^2']\nfrom=[-1e-6]\nto=[-1]",
        math.log(1e6) / 2**0.5,
    ),
    "far mode in a plane": (
        "variables=['x','y']\nto='exp(-x^2-y^2)'\nfrom='exp(-x^2-y^2) + exp(-(x-100)^2-y^2)'",
        math.pi / 2,
    ),
}


@pytest.mark.parametrize("name", DISTANCES)
def test_far_ends_have_their_known_distances(tmp_path, name):
    text, distance = DISTANCES[name]
    tree = typed(tmp_path, "geodesic", "[geodesic]\n" + text)
    assert values(tree, "geodesic/distance") == pytest.approx(distance, rel=1e-6)
